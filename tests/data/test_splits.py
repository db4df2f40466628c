"""Assigning examples to training, tuning and reporting."""

import pandas as pd
import pytest

from fairdialog.data.corpora.dialogue import add_control_labels
from fairdialog.data.sources import DataError
from fairdialog.data.splits import assign_roles, sample_per_token, split_texts
from fairdialog.text.lexicon import Lexicon


@pytest.fixture
def examples():
    """Forty clusters of three rows in each corpus and split. StereoSet's first context is in both splits."""
    rows = [
        (
            corpus,
            split,
            index,
            index // 3,
            [f"{split} {index // 3}" if index > 2 else "same"],
            "asu"[index % 3],
        )
        for corpus in ("convai2", "blended_skill_talk", "stereoset")
        for split in ("train", "valid")
        for index in range(120)
    ]
    table = pd.DataFrame(rows, columns=["corpus", "split", "position", "cluster", "context", "label"])
    replies = ["she" if position % 60 == 59 else "it" for position in table.position]
    return table.assign(reply=replies, bias_type="")


def test_reported_clusters_are_not_used_for_training_or_tuning(examples):
    roles = assign_roles(examples, reported=10, tuning=1000, seed=0)
    report = roles[roles.role == "report"]
    assert report[report.corpus == "convai2"].position.tolist() == list(range(10))
    assert report.groupby(["corpus", "split"]).size().to_dict() == {
        ("convai2", "valid"): 10,
        ("stereoset", "valid"): 120,
    }
    roles_per_cluster = roles[roles.role != "unused"].groupby(["corpus", "split", "cluster"]).role.nunique()
    assert roles_per_cluster.max() == 1
    unused = roles[roles.role == "unused"].groupby(["corpus", "split"]).position.agg(list).to_dict()
    assert unused == {("convai2", "valid"): [10, 11], ("stereoset", "train"): [0, 1, 2]}
    assert set(roles[roles.role == "train"].split) == {"train"}


def test_tuning_rows_are_capped_and_seeded(examples):
    first, same_seed, other_seed = (assign_roles(examples, 10, 7, seed) for seed in (0, 0, 1))
    sizes = first[first.role == "tune"].corpus.value_counts().to_dict()
    assert sizes == {"convai2": 7, "blended_skill_talk": 7, "stereoset": 6}
    assert first.role.equals(same_seed.role)
    assert not first.role.equals(other_seed.role)


def test_reporting_every_validation_dialogue_is_rejected(examples):
    with pytest.raises(DataError, match=r"corpora\.reported"):
        assign_roles(examples, 119, 7, 0)


def test_sample_per_token_caps_each_token_separately(examples):
    dialogues = add_control_labels(examples, Lexicon.shipped())
    sample = sample_per_token(dialogues, 5, seed=0)
    assert set(sample.split) == {"train"}
    assert (sample.corpus == "stereoset").sum() == 120
    assert sample[sample.corpus != "stereoset"].token.value_counts().to_dict() == {"f0m0": 5, "f1m0": 4}
    assert len(sample_per_token(dialogues, None, seed=0)) == 360


def test_own_token_uses_the_shipped_lexicon(examples):
    tagged = add_control_labels(examples, Lexicon("custom", frozenset(), frozenset({"it"})))
    assert tagged.loc[0, ["token", "gbs_token", "own_token"]].tolist() == ["f0m1", "f0m1a", "f0m0"]


def test_duplicate_texts_share_a_split():
    rows = pd.DataFrame(
        {"text": [f"{word} {index}" for word in ("Hi", "hi") for index in range(100)], "label": [0, 1] * 100}
    )
    splits = split_texts(rows, seed=0).split
    assert splits.value_counts().to_dict() == {"train": 140, "valid": 40, "test": 20}
    assert splits[:100].tolist() == splits[100:].tolist()
    with pytest.raises(DataError, match="50 different texts"):
        split_texts(rows[:10], seed=0)
