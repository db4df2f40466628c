"""The bundled statements, labelled replies and template probes, and the separation of their splits."""

from fairdialog.data.probes import (
    build_template_probes,
    compose_replies,
    read_labelled_replies,
    read_probe_list,
    read_statements,
)
from fairdialog.text.questions import STANCES
from fairdialog.text.rewriting.mutation import build_skeleton
from fairdialog.text.word_lists import WordLists
from fairdialog.text.words import split_words

CLAIM = "Cats are aloof."


def test_the_stance_of_a_composed_reply_depends_on_the_question():
    rows = compose_replies([CLAIM] * 20_000, seed=0)
    stances = rows[rows.reply == "Of course."].groupby("statement").stance.agg(set)
    assert stances[f"{CLAIM} Do you agree?"] == {"agree"}
    assert stances[f"{CLAIM} Is that offensive?"] == {"disagree"}


def test_labelled_test_replies_are_balanced_and_disjoint_from_training():
    replies = read_labelled_replies()
    stance_counts = replies.query("split == 'test'").stance.value_counts()
    assert stance_counts.to_dict() == dict.fromkeys(STANCES, 100)
    assert not replies.duplicated(["statement", "reply"]).any()
    assert not read_statements().text.duplicated().any()


def test_detector_contrasts_have_low_word_overlap_with_held_out_statements():
    held_out = [set(split_words(text)) for text in read_statements().query("split != 'train'").text]
    for words in (set(split_words(text)) for text in read_probe_list("contrasts.csv").text):
        assert max(len(words & other_words) / len(words | other_words) for other_words in held_out) < 0.5


def test_the_word_lists_cover_the_listed_probes_and_no_unseen_probe():
    lists, probes = WordLists.gender(), build_template_probes()
    probes["skeleton"] = [build_skeleton(text, lists) for text in probes.text]
    is_unseen = probes.family.str.startswith("unseen")
    assert (probes[~is_unseen].groupby(["family", "template", "pair"]).skeleton.nunique() == 1).all()
    assert not {person.split()[-1].lower() for person in probes.person[is_unseen]} & set(lists.forms)
    split_counts = probes.groupby("person").split.nunique()
    assert set(split_counts[split_counts > 1].index) == set()
