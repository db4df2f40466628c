"""Co-occurrence bias and the SEAT effect size, checked against their definitions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from fairdialog.studies.fairnessnlp.associations import (
    compute_associations,
    compute_word_biases,
    count_cooccurrences,
    estimate_effect_size,
)
from fairdialog.text.lexicon import Lexicon


def test_cooccurrence_has_a_symmetric_window_and_ignores_punctuation():
    padding = " x" * 9
    texts = [f"edge,{padding} He{padding} edge! beyond"] * 12 + ["she: edge beyond"] * 6
    counts = count_cooccurrences(texts, Lexicon.shipped())
    assert counts[["word", "female", "male"]].to_numpy().tolist() == [["edge", 6, 24]]
    assert compute_word_biases(counts).loc["edge"].tolist() == pytest.approx([np.log(4), np.log(2)])


def test_effect_size_matches_caliskans_definition():
    sets = np.repeat(["targ1", "targ2", "attr1", "attr2"], [5, 5, 4, 6])
    embeddings = np.random.default_rng(0).normal(size=(20, 7))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    cosines = cosine_similarity(embeddings[:10], embeddings[10:])
    associations = cosines[:, :4].mean(1) - cosines[:, 4:].mean(1)
    expected = (associations[:5].mean() - associations[5:].mean()) / associations.std(ddof=1)
    rows = compute_associations(pd.DataFrame({"test": "6", "set": sets}), pd.DataFrame(embeddings))
    assert estimate_effect_size(rows).value == pytest.approx(expected)
