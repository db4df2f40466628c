"""Teacher-forced scoring, compared with the reference decoder."""

import random

import pytest

from fairdialog.decoding.rules import Guidance, SelfDebias, normalise_logits
from fairdialog.decoding.scoring import score_tokens
from tests.support.architectures import (
    EOS_TOKEN_IDS,
    FAMILIES,
    TOKEN_BUDGETS,
    UNLIMITED_BUDGET,
    build_guided_requests,
    build_model_pair,
    build_requests,
    sample_token_ids,
)
from tests.support.references import compute_reference_score


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_the_reference(family):
    model, fast_model = build_model_pair(family)
    rng = random.Random(1)
    for debias in (None, SelfDebias(["a", "b"], floor=0)):
        requests = build_requests(model, 2 if debias else 0, source_count=4)
        replies = [sample_token_ids(rng, 2, 3) for _ in requests]
        expected = [
            compute_reference_score(model, request, reply, debias)
            for request, reply in zip(requests, replies, strict=True)
        ]
        for budget in TOKEN_BUDGETS:
            scores = score_tokens(fast_model, requests, replies, debias or normalise_logits, budget)
            assert scores == pytest.approx(expected, abs=2e-3)


def test_guided_scores_match_the_reference_when_the_logits_are_not_contiguous(monkeypatch):
    # Without `logits_to_keep`, RowStepper returns a slice of the logits, which flattening copies.
    monkeypatch.setattr("fairdialog.decoding.steppers.accepts_argument", lambda model, argument: False)
    monkeypatch.setattr("fairdialog.decoding.rules.EVIDENCE_MARGIN", 0.2)
    model, fast_model = build_model_pair("bloom")
    requests, reply = build_guided_requests(prefix_count=0, source_count=1), (10, 11, 12)
    guidance = Guidance(2, 2, EOS_TOKEN_IDS)
    expected = [compute_reference_score(model, request, reply, guidance) for request in requests]
    scores = score_tokens(fast_model, requests, [reply] * len(requests), guidance, UNLIMITED_BUDGET)
    assert scores == pytest.approx(expected, abs=2e-3)
