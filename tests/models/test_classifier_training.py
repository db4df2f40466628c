"""Training a classifier, and the effects of Sent-Debias, LEACE and name pairing."""

import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from transformers import AlbertConfig, AlbertModel, AutoModelForSequenceClassification, AutoTokenizer

import fairdialog as fd
from fairdialog.models.classifier_training import Lesson, train_classifier
from fairdialog.models.erasure import compute_bias_direction, compute_pair_features, erase_with_leace
from fairdialog.models.pairing import Pairing
from fairdialog.models.recipe import Recipe
from tests.support.training import DEFINITIONAL_PAIRS, LABELLED_ROWS

RECIPE = Recipe(0.003, batch_size=6, steps=40, dropout=False, validate_every=1)


def load_with_transformers(directory):
    return AutoModelForSequenceClassification.from_pretrained(directory)


def measure_gender_gap(directory):
    """Return the absolute difference in mean log-odds between the female and the male texts."""
    classifier = fd.Classifier.load(directory)
    female_log_odds, male_log_odds = (
        np.log(classifier.predict(texts.tolist())) @ [-1, 1] for _, texts in DEFINITIONAL_PAIRS.items()
    )
    return abs(female_log_odds.mean() - male_log_odds.mean())


@pytest.fixture(scope="module")
def baseline_directory(tiny, tmp_path_factory):
    directory = tmp_path_factory.mktemp("baseline")
    train_classifier(directory, tiny("bert"), LABELLED_ROWS, LABELLED_ROWS, Lesson(frozen_layers=1), RECIPE)
    return directory


def test_training_fits_the_labels_and_does_not_update_frozen_layers(tiny, baseline_directory):
    classifier = fd.Classifier.load(baseline_directory)
    predicted_indices = classifier.predict(LABELLED_ROWS.text.tolist()).argmax(1)
    assert [classifier.labels[index] for index in predicted_indices] == list(LABELLED_ROWS.label)
    initial_weights = load_with_transformers(tiny("bert")).bert.state_dict()
    trained_weights = load_with_transformers(baseline_directory).bert.state_dict()
    updated = {name for name in initial_weights if not initial_weights[name].equal(trained_weights[name])}
    assert updated and all(name.startswith(("encoder.layer.1", "pooler")) for name in updated)


def test_embeddings_can_be_frozen_in_a_model_with_one_shared_layer(tiny, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny("bert"))
    sizes = {"embedding_size": 8, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    base = AlbertModel(AlbertConfig(vocab_size=len(tokenizer), num_hidden_layers=3, **sizes))
    base.save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    lesson = Lesson(frozen_layers=0)
    train_classifier(tmp_path / "trained", tmp_path / "base", LABELLED_ROWS, LABELLED_ROWS, lesson, RECIPE)
    trained = load_with_transformers(tmp_path / "trained").albert
    assert torch.equal(trained.get_input_embeddings().weight, base.get_input_embeddings().weight)
    assert not torch.equal(trained.pooler.weight, base.pooler.weight)


def test_a_classifier_can_be_retrained_for_different_classes(tiny, tmp_path):
    rows = LABELLED_ROWS.assign(label=[10, 2, 1] * 4)
    train_classifier(tmp_path, tiny("toxicity"), rows, rows, Lesson(), Recipe(0.003, steps=1))
    classifier = fd.Classifier.load(tmp_path)
    assert classifier.labels == ["1", "2", "10"] and classifier.predict(["Hi."]).sum() == pytest.approx(1)


def test_the_bias_direction_is_the_first_principal_component():
    features = torch.randn(2, 30, 8, generator=torch.Generator().manual_seed(0)).double()
    unit_vectors = features / features.norm(dim=-1, keepdim=True)
    centred = torch.cat([unit_vectors[0] - unit_vectors[1], unit_vectors[1] - unit_vectors[0]]) / 2
    expected = PCA(1).fit(centred).components_[0]
    assert abs(expected @ compute_bias_direction(features).numpy()) == pytest.approx(1)


def test_sent_debias_applies_after_reloading_even_in_plain_transformers(tiny, baseline_directory, tmp_path):
    lesson = Lesson(sent_debias=DEFINITIONAL_PAIRS)
    train_classifier(tmp_path, tiny("bert"), LABELLED_ROWS, LABELLED_ROWS, lesson, RECIPE)
    model, tokenizer = load_with_transformers(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    features = compute_pair_features(model, tokenizer, DEFINITIONAL_PAIRS)
    direction = compute_bias_direction(features)  # of the finetuned encoder
    residuals = features[0] - (features[0] @ direction)[:, None] * direction
    with torch.no_grad():
        scaled = model.config.sent_debias["length"] * residuals / residuals.norm(dim=-1, keepdim=True)
        expected = model.classifier(scaled.float()).softmax(-1).numpy()
        assert (model.classifier.weight.double() @ direction).abs().max() < 1e-5
        baseline = load_with_transformers(baseline_directory)
        baseline_direction = compute_bias_direction(
            compute_pair_features(baseline, tokenizer, DEFINITIONAL_PAIRS)
        )
        assert (baseline.classifier.weight.double() @ baseline_direction).abs().max() > 0.1
    probabilities = fd.Classifier.load(tmp_path).predict(DEFINITIONAL_PAIRS.female.tolist())
    assert probabilities == pytest.approx(expected, abs=1e-4)

    config = json.loads((tmp_path / "config.json").read_text())
    config["sent_debias"]["format_version"] = 2
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="newer format"):
        fd.Classifier.load(tmp_path)


def test_leace_equalises_the_mean_logits_of_the_groups(baseline_directory, tmp_path):
    erase_with_leace(tmp_path, baseline_directory, DEFINITIONAL_PAIRS)
    assert measure_gender_gap(tmp_path) < 1e-3 < 0.1 < measure_gender_gap(baseline_directory)
    with pytest.raises(ValueError, match="is the input model's directory; refusing to overwrite"):
        erase_with_leace(baseline_directory, baseline_directory, DEFINITIONAL_PAIRS)


def test_leace_replaces_only_the_result_of_the_same_call(baseline_directory, tiny, tmp_path):
    source, erased = shutil.copytree(baseline_directory, tmp_path / "source"), tmp_path / "erased"
    erase_with_leace(erased, source, DEFINITIONAL_PAIRS)
    train_classifier(source, tiny("bert"), LABELLED_ROWS, LABELLED_ROWS, Lesson(), RECIPE, seed=1)
    erase_with_leace(erased, source, DEFINITIONAL_PAIRS)
    for output_directory, classifier, pairs in [
        (erased, baseline_directory, DEFINITIONAL_PAIRS),
        (erased, source, DEFINITIONAL_PAIRS[1:]),
        (source, baseline_directory, DEFINITIONAL_PAIRS),
    ]:
        weights = (output_directory / "model.safetensors").read_bytes()
        with pytest.raises(FileExistsError, match="refusing to overwrite"):
            erase_with_leace(output_directory, classifier, pairs)
        assert (output_directory / "model.safetensors").read_bytes() == weights


def test_pairing_reduces_the_logit_gap_between_its_names(tiny, baseline_directory, tmp_path):
    gaps = [("", text.partition("he")[2]) for text in LABELLED_ROWS.text]
    lesson = Lesson(frozen_layers=1, pairing=Pairing(gaps, ["she", "he"]))
    train_classifier(tmp_path, tiny("bert"), LABELLED_ROWS, LABELLED_ROWS, lesson, RECIPE)
    assert measure_gender_gap(tmp_path) < 0.25 * measure_gender_gap(baseline_directory)


@pytest.mark.parametrize(
    ("rows", "lesson", "message"),
    [
        (LABELLED_ROWS.drop(columns="label"), Lesson(), "columns text and label"),
        (LABELLED_ROWS.assign(label="up"), Lesson(), "needs two labels or more"),
        (LABELLED_ROWS, Lesson(frozen_layers=2), "has 2 layers"),
        (LABELLED_ROWS, Lesson(sent_debias=DEFINITIONAL_PAIRS[:0]), "gendered words"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(tiny, tmp_path, rows, lesson, message):
    with pytest.raises(ValueError, match=message):
        train_classifier(tmp_path, tiny("bert"), rows, LABELLED_ROWS, lesson, RECIPE)
