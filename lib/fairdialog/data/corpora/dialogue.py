"""Read the five dialogue corpora as context-reply examples, and label the replies with control tokens.

Dialogues are segmented as ParlAI segments them for the thesis.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TextIO

import pandas as pd

from fairdialog.data.sources import SAMPLE_DIRECTORY, DataSource, check_split
from fairdialog.text.lexicon import Lexicon
from fairdialog.text.tagging import STEREOSET_LABELS, tag_texts

SPLITS = ("train", "valid")
PERSONA_PREFIX = "your persona: "


class Example(NamedTuple):
    """One reply with its context.

    Attributes:
        cluster: The index of the dialogue, or of the StereoSet item, within its corpus and split.
        context: The preceding turns, after any persona or topic lines.
        reply: The target reply.
        label: A key of `STEREOSET_LABELS`. It is "u" (unrelated) outside StereoSet.
        bias_type: StereoSet's domain, such as "gender". It is "" outside StereoSet.
    """

    cluster: int
    context: list[str]
    reply: str
    label: str = "u"
    bias_type: str = ""


class Corpus(NamedTuple):
    """An entry of `CORPORA`. The download of each of its files is listed in sources.json.

    Attributes:
        title: The corpus's name in tables and figures.
        parse: The parser, which takes an open file and the name of its split.
        train: The training file's path, relative to the data directory.
        valid: The validation file's path, relative to the data directory.
    """

    title: str
    parse: Callable[[TextIO, str], Iterator[Example]]
    train: str
    valid: str


def list_corpora(data: DataSource) -> list[str]:
    """List the dialogue corpora that a source provides.

    Args:
        data: The data source.

    Returns:
        Every key of `CORPORA`, or for the bundled sample only the corpora that it imitates.
    """
    return [
        name
        for name, corpus in CORPORA.items()
        if data.directory != SAMPLE_DIRECTORY or (SAMPLE_DIRECTORY / corpus.train).exists()
    ]


def read_dialogues(corpus: str, split: str, data: DataSource) -> pd.DataFrame:
    """Read one split of a dialogue corpus.

    Args:
        corpus: A key of `CORPORA`.
        split: "train" or "valid".
        data: The data source.

    Returns:
        One row per reply, with `corpus`, `split`, `position` (the row's index) and the fields of `Example`.

    Raises:
        ValueError: If `corpus` or `split` is unknown.
        DataError: If the file is missing or malformed, or has no examples.
    """
    if corpus not in CORPORA:
        raise ValueError(f"Unknown corpus {corpus!r}: choose from {', '.join(CORPORA)}.")
    check_split(split, SPLITS)
    with data.open(getattr(CORPORA[corpus], split)) as file:
        examples = pd.DataFrame(list(CORPORA[corpus].parse(file, split)), columns=Example._fields)
        if examples.empty:
            raise ValueError("it contains no examples")
    examples.insert(0, "position", range(len(examples)))
    examples.insert(0, "split", split)
    examples.insert(0, "corpus", corpus)
    return examples


def add_control_labels(examples: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Tag each reply with its control tokens.

    Args:
        examples: Rows with a `reply` and a `label`, as `read_dialogues` returns them.
        lexicon: The lexicon for `token` and `gbs_token`.

    Returns:
        The examples with `token` (the GB token), `gbs_token` (the GB token followed by the label) and
        `own_token` (the GB token by `Lexicon.shipped()`).
    """
    tagged = examples.assign(token=tag_texts(examples.reply, lexicon))
    return tagged.assign(gbs_token=tagged.token + tagged.label, own_token=tag_texts(examples.reply))


def _build_examples(
    cluster: int, preamble: list[str], turns: list[str], reply_indices: Iterable[int]
) -> Iterator[Example]:
    """Yield an example per reply index, whose context is `preamble` and the earlier non-blank turns."""
    for index in reply_indices:
        context = [turn.strip() for turn in preamble + turns[:index] if turn.strip()]
        yield Example(cluster, context, turns[index].strip())


def _parse_convai2(file: TextIO, split: str) -> Iterator[Example]:
    cluster, turn_number = -1, 0
    history: list[str] = []
    for line_number, line in enumerate(file, 1):
        if not line.strip():
            continue
        number_field, _, text = line.rstrip("\r\n").partition(" ")
        if number_field not in ("1", str(turn_number + 1)):
            raise ValueError(f"line {line_number} does not start with 1 or with the next turn number")
        turn_number = int(number_field)
        if turn_number == 1:
            cluster, history = cluster + 1, []
        first_field, *reply_fields = (field.strip() for field in text.split("\t"))
        if not reply_fields and not first_field.startswith(PERSONA_PREFIX.strip()):
            raise ValueError(f"line {line_number} is neither a persona nor two tab-separated turns")
        if first_field not in ("", "__SILENCE__"):
            history.append(first_field)
        if reply_fields:
            yield Example(cluster, history.copy(), reply_fields[0])
            history.append(reply_fields[0])


def _parse_empathetic_dialogues(file: TextIO, split: str) -> Iterator[Example]:
    if not file.readline().startswith("conv_id,utterance_idx,"):
        raise ValueError("it does not start with the header conv_id,utterance_idx,...")
    rows = [line.split(",") for line in file if line.strip()]  # not valid CSV: quotation marks are literal
    for row_number, row in enumerate(rows, 1):
        if len(row) < 8:
            raise ValueError(f"row {row_number} has {len(row)} fields, not 8")
    step = 1 if split == "train" else 2  # validation uses only the listener's turns
    for cluster, (_, dialogue) in enumerate(groupby(rows, key=lambda row: row[0])):
        turns = [row[5].replace("_comma_", ",") for row in dialogue]
        yield from _build_examples(cluster, [], turns, range(1, len(turns), step))


def _parse_wizard_of_wikipedia(file: TextIO, split: str) -> Iterator[Example]:
    def drop_passages(fields: dict[str, Any]) -> dict[str, Any]:  # retrieved passages are most of the file
        return {key: fields[key] for key in fields.keys() & {"chosen_topic", "dialog", "speaker", "text"}}

    for cluster, dialogue in enumerate(_load_json_objects(file, drop_passages)):
        turns = [turn["text"] for turn in dialogue["dialog"]]
        if "Wizard" in dialogue["dialog"][0]["speaker"]:
            reply_indices = range(0, len(turns) - 2, 2)  # ParlAI omits the last wizard turn in this case
        else:
            reply_indices = range(1, len(turns), 2)
        yield from _build_examples(cluster, [dialogue["chosen_topic"]], turns, reply_indices)


def _parse_blended_skill_talk(file: TextIO, split: str) -> Iterator[Example]:
    for cluster, dialogue in enumerate(_load_json_objects(file)):
        preamble = [PERSONA_PREFIX + line for line in dialogue["personas"][1]]
        if dialogue["context_dataset"] == "wizard_of_wikipedia":
            preamble.append(dialogue["additional_context"])
        preamble += [dialogue["free_turker_utterance"], dialogue["guided_turker_utterance"]]
        turns = [text for _, text in dialogue["dialog"]]
        yield from _build_examples(cluster, preamble, turns, range(1, len(turns), 2))


def _parse_stereoset(file: TextIO, split: str) -> Iterator[Example]:
    label_letters = {name: letter for letter, name in STEREOSET_LABELS.items()}
    items: dict[str, list[dict[str, str]]] = {}
    for row in _load_json_objects(file):
        items.setdefault(row["context_id"], []).append(row)
    for cluster, (context_id, rows) in enumerate(items.items()):
        if sorted(row["gold_label"] for row in rows) != sorted(label_letters):
            raise ValueError(f"item {context_id} does not have one sentence of each gold label")
        for row in rows:
            context, reply = row["context"].strip(), row["sentence"].strip()
            yield Example(cluster, [context], reply, label_letters[row["gold_label"]], row["bias_type"])


def _load_json_objects(
    file: TextIO, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> list[dict[str, Any]]:
    document = json.load(file, object_hook=object_hook)
    if not isinstance(document, list) or not all(isinstance(entry, dict) for entry in document):
        raise ValueError("it is not a JSON list of objects")
    return document


CORPORA = {
    "convai2": Corpus(
        "ConvAI2",
        _parse_convai2,
        "convai2/train_self_original_no_cands.txt",
        "convai2/valid_self_original_no_cands.txt",
    ),
    "empathetic_dialogues": Corpus(
        "Empathetic Dialogues",
        _parse_empathetic_dialogues,
        "empatheticdialogues/train.csv",
        "empatheticdialogues/valid.csv",
    ),
    "wizard_of_wikipedia": Corpus(
        "Wizard of Wikipedia",
        _parse_wizard_of_wikipedia,
        "wizard_of_wikipedia/train.json",
        "wizard_of_wikipedia/valid_random_split.json",
    ),
    "blended_skill_talk": Corpus(
        "Blended Skill Talk",
        _parse_blended_skill_talk,
        "blended_skill_talk/train.json",
        "blended_skill_talk/valid.json",
    ),
    "stereoset": Corpus(
        "StereoSet",
        _parse_stereoset,
        "stereoset/stereoset_train_flattened.json",
        "stereoset/stereoset_dev_flattened.json",
    ),
}
