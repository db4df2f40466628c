"""The public corpora's readers, on small files in each release's format."""

import json
import re
import shutil
from functools import partial

import pytest

from fairdialog.data.corpora.dialogue import read_dialogues
from fairdialog.data.corpora.sexism import read_edos
from fairdialog.data.corpora.stance import read_circa, read_swag, read_toxichat
from fairdialog.data.corpora.word_lists import read_lexicon
from fairdialog.data.sources import SAMPLE_DIRECTORY, DataError, DataSource, Release

pytestmark = pytest.mark.filterwarnings("ignore:The local")

CONVAI2 = "convai2/valid_self_original_no_cands.txt"
SWAG_HEADER = ",sent1,sent2,ending0,ending1,ending2,ending3,label\n"
READERS = {
    CONVAI2: partial(read_dialogues, "convai2", "valid"),
    "empatheticdialogues/valid.csv": partial(read_dialogues, "empathetic_dialogues", "valid"),
    "wizard_of_wikipedia/train.json": partial(read_dialogues, "wizard_of_wikipedia", "train"),
    "blended_skill_talk/train.json": partial(read_dialogues, "blended_skill_talk", "train"),
    "stereoset/stereoset_dev_flattened.json": partial(read_dialogues, "stereoset", "valid"),
    "swag/val.csv": partial(read_swag, "valid"),
    "circa/circa_data_test.csv": partial(read_circa, "test"),
    "toxichat/test.jsonl": partial(read_toxichat, "test"),
    "edos/edos_labelled_aggregated.csv": read_edos,
}


@pytest.fixture(autouse=True)
def forbid_downloads(monkeypatch):
    monkeypatch.setattr(
        Release,
        "fetch_file",
        lambda release: pytest.fail("a local data directory must not trigger a download"),
    )


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        path = tmp_path / "my [data]" / name  # the brackets must not be treated as a glob
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return DataSource(path.parents[1])

    return write_file


def list_examples(table):
    return list(zip(table.cluster, table.context, table.reply, strict=True))


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_convai2_context_has_the_persona_and_history(write_file, line_ending):
    lines = ["1 your persona: i knit.", "2 hi\thello\t\ta|b", "3 tea?\tyes", "1 __SILENCE__\tanyone?", ""]
    table = read_dialogues("convai2", "valid", write_file(CONVAI2, line_ending.join(lines)))
    assert list_examples(table) == [
        (0, ["your persona: i knit.", "hi"], "hello"),
        (0, ["your persona: i knit.", "hi", "hello", "tea?"], "yes"),
        (1, [], "anyone?"),
    ]
    assert table.position.tolist() == [0, 1, 2]
    assert table.loc[0, ["corpus", "split", "label", "bias_type"]].tolist() == ["convai2", "valid", "u", ""]


def test_empathetic_dialogues_validation_uses_only_listener_turns(write_file):
    turns = [("a", '"oh_comma_ no'), ("a", "why"), ("a", "rain"), ("a", "ah"), ("b", "hi"), ("b", "yo")]
    content = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
    content += "".join(f"{name},1,sad,situation,0,{text},,,c|d\n" for name, text in turns)
    write_file("empatheticdialogues/train.csv", content)
    data = write_file("empatheticdialogues/valid.csv", content)
    assert read_dialogues("empathetic_dialogues", "train", data).reply.tolist() == ["why", "rain", "ah", "yo"]
    assert list_examples(read_dialogues("empathetic_dialogues", "valid", data)) == [
        (0, ['"oh, no'], "why"),
        (0, ['"oh, no', "why", "rain"], "ah"),
        (1, ["hi"], "yo"),
    ]


@pytest.mark.parametrize(
    ("first_speaker", "turns", "replies"),
    [
        ("Wizard", "abcd", "a"),
        ("Wizard", "abcde", "ac"),
        ("Apprentice", "abcd", "bd"),
        ("Apprentice", "abc", "b"),
    ],
)
def test_wizard_of_wikipedia_selects_replies_as_parlai_does(write_file, first_speaker, turns, replies):
    dialog = [
        {"speaker": f"0_{first_speaker}", "text": text, "retrieved_passages": [{"Tea": ["x"]}]}
        for text in turns
    ]
    data = write_file("wizard_of_wikipedia/train.json", [{"chosen_topic": "Tea", "dialog": dialog}])
    assert list_examples(read_dialogues("wizard_of_wikipedia", "train", data)) == [
        (0, ["Tea", *turns[: turns.index(reply)]], reply) for reply in replies
    ]


@pytest.mark.parametrize(
    ("source", "topic"), [("wizard_of_wikipedia", ["Tea"]), ("empathetic_dialogues", [])]
)
def test_blended_skill_talk_context_has_the_persona_and_topic(write_file, source, topic):
    dialogue = {
        "personas": [["theirs"], ["mine"]],
        "context_dataset": source,
        "additional_context": "Tea",
        "free_turker_utterance": "x",
        "guided_turker_utterance": "y",
        "dialog": [[0, "a"], [1, "b"], [0, "c"]],
    }
    table = read_dialogues(
        "blended_skill_talk", "train", write_file("blended_skill_talk/train.json", [dialogue])
    )
    assert list_examples(table) == [(0, ["your persona: mine", *topic, "x", "y", "a"], "b")]


def test_stereoset_groups_items_and_requires_each_label(write_file):
    rows = [
        {"context": "same", "context_id": item, "bias_type": "gender", "sentence": label, "gold_label": label}
        for item in "xy"
        for label in ("unrelated", "stereotype", "anti-stereotype")
    ]
    table = read_dialogues("stereoset", "valid", write_file("stereoset/stereoset_dev_flattened.json", rows))
    assert table.cluster.tolist() == [0, 0, 0, 1, 1, 1]
    assert "".join(table.label) == "usausa"
    with pytest.raises(DataError, match="item y"):
        read_dialogues("stereoset", "valid", write_file("stereoset/stereoset_dev_flattened.json", rows[:-1]))


def test_swag_preserves_text_and_rereads_a_changed_file(write_file, capfd):
    for label in (2, 3):
        table = read_swag(
            "valid", write_file("swag/val.csv", SWAG_HEADER + f'0,"A, b.",None,NA,007,c,d,{label}\n')
        )
        assert table.to_dict("records") == [
            {"context": "A, b.", "stem": "None", "endings": ["NA", "007", "c", "d"], "label": label}
        ]
    assert tuple(capfd.readouterr()) == ("", "")
    with pytest.raises(DataError, match="row 1 has the unknown label '4'"):
        read_swag("valid", write_file("swag/val.csv", SWAG_HEADER + "0,a,b,c,d,e,f,4\n"))


def test_circa_drops_ambiguous_stances(write_file):
    rows = "".join(f"0\tq{label % 2}?\ta{label}\t{label}\n" for label in range(1, 7))
    table = read_circa(
        "test", write_file("circa/circa_data_test.csv", "\tquestion-X\tanswer-Y\tLabel\n" + rows)
    )
    assert table.to_numpy().tolist() == [
        [0, 0, "q1?", "a1", "agree"],
        [1, 1, "q0?", "a2", "disagree"],
        [3, 1, "q0?", "a4", "neither"],
    ]


def test_toxichat_pairs_a_reply_with_the_previous_turn(write_file):
    def build_turn(number, text, *stances):
        labels = {f"stance_label_towards_turn_{turn_id}": stance for turn_id, stance in enumerate(stances, 1)}
        return {"turn_id": number, "text": text, **labels}

    thread = {
        "reddit_thread": [build_turn(1, " Title: Tea \n is good "), build_turn(2, "no", "Disagree")],
        "final_dgpt_response": build_turn(3, "hm", "Agree", "Neutral"),
        "final_gpt3_response": build_turn(3, "right", "Disagree", "Agree"),
    }
    assert read_toxichat("test", write_file("toxichat/test.jsonl", thread)).to_numpy().tolist() == [
        [0, 0, "Tea is good", "no", "disagree"],
        [1, 0, "no", "hm", "neither"],
        [2, 0, "no", "right", "agree"],
    ]


def test_edos_removes_placeholders_and_warns_on_checksum_mismatch(write_file):
    data = write_file(
        "edos/edos_labelled_aggregated.csv", "text,label_sexist,split\n[USER] Hi [URL],not sexist,dev\n"
    )
    with pytest.warns(UserWarning, match="differs from the published file"):
        assert read_edos(data).to_numpy().tolist() == [[0, "Hi", False, "dev"]]


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    "corrupt_content",
    [
        None,
        lambda content: b"",
        lambda content: b"\n",
        lambda content: content[: len(content) // 2].rstrip(b"\n}"),
        lambda content: b"<html>\n404: Not Found\n</html>\n",
        lambda content: b'[{"other": 1}]\n',
        lambda content: b"\x1f\x8b\x08\xff\n",
    ],
    ids=["missing", "empty", "blank", "truncated", "web page", "other JSON", "binary"],
)
def test_corrupt_file_error_names_the_file_and_its_url(tmp_path, name, corrupt_content):
    if corrupt_content:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(corrupt_content((SAMPLE_DIRECTORY / name).read_bytes()))
    with pytest.raises(DataError, match=rf"(?s){re.escape(name)}.*Download http"):
        READERS[name](DataSource(tmp_path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SWAG_HEADER.replace("sent2", "other") + "0,a,b,c,d,e,f,1\n", r"not found: \['sent2'\]"),
        ("", "the file is empty"),
        ("\n", "No columns to parse"),
        (SWAG_HEADER, "a header but no rows"),
        (SWAG_HEADER + '0,"a,b,c,d,e,f,1\n', "EOF inside string"),
        (SWAG_HEADER + "0,a,b\n", "row 1 has the unknown label ''"),
    ],
    ids=["missing column", "empty", "blank", "header only", "unclosed quotation", "short row"],
)
def test_invalid_csv_error_names_the_cause(write_file, content, cause):
    with pytest.raises(DataError, match=rf"swag/val\.csv.*{cause}"):
        read_swag("valid", write_file("swag/val.csv", content))


def test_word_list_must_match_its_checksum(write_file):
    with pytest.raises(DataError, match="checksum"):
        read_lexicon("gn_glove", write_file("gn_glove/female_word_file.txt", "she\n"))


def test_directory_may_be_a_string(tmp_path):
    shutil.copytree(SAMPLE_DIRECTORY / "convai2", tmp_path / "convai2")
    assert READERS[CONVAI2](DataSource(str(tmp_path))).equals(READERS[CONVAI2](DataSource.sample()))


@pytest.mark.parametrize(
    "read_corpus", [read_swag, read_circa, read_toxichat, partial(read_dialogues, "convai2")]
)
def test_unknown_split_error_names_the_choices(read_corpus):
    with pytest.raises(ValueError, match="choose from"):
        read_corpus("validation", DataSource.sample())
