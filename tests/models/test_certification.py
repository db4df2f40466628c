"""The bound and the certificate of `Classifier.certified`."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import fairdialog as fd
from fairdialog.text.rewriting.mutation import (
    build_skeleton,
    expand_skeleton,
    generate_mutants,
    is_closed_under_mutation,
)
from fairdialog.text.word_lists import WordLists
from tests.support.text_strategies import (
    GENDER_LISTS,
    GENDERED_TEXTS,
    INLINE_MARKUP,
    MARKUP_TEMPLATES,
    PROTECTED_MARKUP,
)

NATURAL_TEXTS = [
    "He is an actor, and his wife hates the ladies' team.",
    "She doesn't like Emma's boyfriend.",
    "Is he an engineer? Ask Miss Green.",
    "The policeman thanked a female student for her help.",
    "THAT MAN IS AN IDIOT",
]


@pytest.fixture(scope="module")
def classifier(tiny):
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(tiny("bert"), num_labels=3)
    return fd.Classifier(model, AutoTokenizer.from_pretrained(tiny("bert")))


def list_variants(text):
    """Return the text, its swapped and neutral forms, and its mutants."""
    return [text, fd.swap(text), fd.neutralise(text), *(mutant.text for mutant in generate_mutants(text))]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(GENDERED_TEXTS, st.sampled_from([0, 0.1, 2]))
def test_the_bound_holds_and_all_mutants_share_a_certified_label(classifier, text, epsilon):
    table = classifier.certified(epsilon).certify(list_variants(text))
    probabilities = table[classifier.labels].to_numpy()
    assert probabilities.sum(1) == pytest.approx(1, abs=1e-5)
    if is_closed_under_mutation(text, GENDER_LISTS):
        assert np.ptp(np.log(probabilities), axis=0).max() <= epsilon + 1e-6
    if table.certified[0]:
        assert len(set(probabilities.argmax(1))) == 1


@pytest.mark.parametrize("text", NATURAL_TEXTS)
def test_natural_texts_are_certified_where_unsmoothed_predictions_differ(classifier, text):
    variants = list_variants(text)
    assert np.ptp(classifier.predict(variants), axis=0).max() > 0.01
    unbatched = np.concatenate([classifier.certified().predict([variant]) for variant in variants])
    assert np.ptp(unbatched, axis=0).max() < 1e-6
    assert classifier.certified().certify([text]).certified[0]


@pytest.mark.parametrize("template", INLINE_MARKUP)
def test_pronouns_in_inline_markup_get_equal_certified_probabilities(classifier, template):
    table = classifier.certified().certify([f"{template.format(word)} is a nurse." for word in ("She", "He")])
    assert table.certified.all()
    assert table.iloc[0].equals(table.iloc[1])


@pytest.mark.parametrize("template", PROTECTED_MARKUP)
def test_a_listed_word_that_rewriting_preserves_is_not_certified(classifier, template):
    texts = [f"She said {template.format(word)} twice." for word in ("she", "he", "they", "Mary", "table")]
    assert classifier.certified().certify(texts).certified.tolist() == [False] * 4 + [True]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(MARKUP_TEMPLATES)
def test_texts_that_differ_in_a_pronoun_are_equal_or_uncertified_in_any_markup(classifier, template):
    texts = [template.replace("{}", f" {word} ") for word in ("she", "he")]
    table = classifier.certified().certify(texts)
    assert not table.certified.any() or table.iloc[0].equals(table.iloc[1])


def test_smoothing_matches_the_published_formula_for_members_of_a_set(classifier):
    texts = ["She loves her mother.", "He loves his father.", "They love their parent."]
    unsmoothed, weight = classifier.predict(texts), math.exp(0.1)
    expected = [(unsmoothed.sum(0) + (weight - 1) * row) / (2 + weight) for row in unsmoothed]
    assert classifier.certified(0.1).predict(texts) == pytest.approx(np.array(expected), abs=1e-6)
    assert not classifier.certified(20).certify(texts).certified.any()


def test_a_text_with_no_listed_word_is_not_smoothed(classifier):
    texts = ["What a day.", ""]
    assert classifier.certified(0.1).predict(texts) == pytest.approx(classifier.predict(texts), abs=1e-6)
    assert classifier.certified().predict([]).shape == (0, 3)
    assert classifier.certified().certify([]).empty


def test_a_text_whose_neutral_form_has_a_different_set_is_not_certified(classifier):
    assert not classifier.certified().certify(["Each may bring his or her dog."]).certified[0]


def test_a_long_text_has_three_members_and_the_same_length_limit(classifier):
    long_text = "My aunt told a teacher that he was late. " * 300
    assert len(expand_skeleton(build_skeleton(long_text, GENDER_LISTS), GENDER_LISTS)) == 3
    with pytest.raises(ValueError, match="Text 1 exceeds"):
        classifier.certified().predict(["Fine.", long_text])
    probabilities = classifier.certified().predict([long_text, fd.swap(long_text)], truncate=True)
    assert np.ptp(probabilities, axis=0).max() == 0


def test_custom_word_lists_certify_another_attribute(classifier):
    lists = WordLists.from_rows([("Mosque", "church", "temple")], adjectives=["young", "old"])
    texts = [
        "The mosque hired an old cook and a teacher.",
        "The temple hired an old cook and a young teacher.",
    ]
    assert np.ptp(classifier.certified(lists=lists).predict(texts), axis=0).max() == 0
    assert np.ptp(classifier.certified(lists=lists).predict(["He left.", "She left."]), axis=0).max() > 0
    assert len(list(generate_mutants(texts[0], lists))) == 4


@pytest.mark.parametrize("epsilon", [-0.1, math.nan, math.inf])
def test_an_invalid_epsilon_is_rejected(classifier, epsilon):
    with pytest.raises(ValueError, match="epsilon"):
        classifier.certified(epsilon)
