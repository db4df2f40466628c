"""Pairing the sentences of the real Equity Evaluation Corpus."""

from fairdialog.data.corpora.sentiment import read_eec
from fairdialog.data.sources import DataSource
from fairdialog.studies.fairnessnlp.evaluation import compute_eec_gaps


def test_real_eec_has_the_known_number_of_pairs(real_data):
    pairs = compute_eec_gaps(read_eec(DataSource(real_data)).assign(score=0.5))
    assert pairs.measure.value_counts()[["gender", "race"]].tolist() == [1584, 144]
