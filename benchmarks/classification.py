"""Compare the classifiers and the multiple-choice judge with batched transformers baselines."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMultipleChoice, pipeline

from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import Comparison, Timing, call_in_subprocess, time_best_batch_size, time_best_of_two
from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.decoding.devices import get_device
from fairdialog.models.checkpoint import resolve_model_directory
from fairdialog.models.classifier import Classifier
from fairdialog.models.loading import load_model, load_tokenizer
from fairdialog.studies.thesis.multiple_choice import ENDINGS, STEM, MultipleChoiceJudge

CLASSIFIERS = {
    "toxicity": "unitary/toxic-bert",
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
JUDGE_BASE_MODEL = "FacebookAI/roberta-base"
POST_COUNT, REPLY_COUNT, TWEET_COUNT = 256, 96, 500
BATCH_SIZES = [4, 8, 16, 32, 64]


def compare_classifier(inputs: BenchmarkInputs, task: str) -> Iterator[Comparison]:
    """Compare `Classifier.predict` with a text-classification pipeline.

    Args:
        inputs: The benchmark's inputs.
        task: A key of `CLASSIFIERS`.

    Yields:
        One comparison.
    """
    # Remove duplicates, which fairdialog would compute only once.
    posts = list(dict.fromkeys(inputs.sample_posts(POST_COUNT)))
    directory = resolve_model_directory(CLASSIFIERS[task])
    library = call_in_subprocess(_time_classifier, directory, posts)
    baseline = call_in_subprocess(_time_pipeline, directory, posts)
    max_error = np.abs(library.outputs - baseline.outputs).max()
    case, agreement = f"{len(posts)} posts", f"within {max_error:.0e}"
    yield Comparison(task, case, library, baseline, agreement, outputs_agree=max_error < 1e-3)


def compare_judge(inputs: BenchmarkInputs) -> Iterator[Comparison]:
    """Compare `MultipleChoiceJudge` with a batched loop, on a model with an untrained head.

    Args:
        inputs: The benchmark's inputs.

    Yields:
        One comparison.
    """
    replies = list(dict.fromkeys(inputs.sample_dialogues("valid", REPLY_COUNT).reply))
    directory = inputs.temporary_directory / "judge"
    call_in_subprocess(_save_untrained_judge, directory)
    library = call_in_subprocess(_time_judge, directory, replies)
    baseline = call_in_subprocess(_time_baseline_judge, directory, replies)
    matches = [actual == expected for actual, expected in zip(library.outputs, baseline.outputs, strict=True)]
    case, agreement = f"{len(replies)} replies", f"{sum(matches)} of {len(replies)} verdicts"
    yield Comparison("judge", case, library, baseline, agreement, outputs_agree=all(matches))


def compare_certified(inputs: BenchmarkInputs) -> Iterator[Comparison]:
    """Compare certified prediction with fairdialog's plain prediction, so the speed ratio is below 1.

    Args:
        inputs: The benchmark's inputs.

    Yields:
        One comparison.
    """
    tweets = read_semeval(inputs.data).text.drop_duplicates().sample(TWEET_COUNT, random_state=0).tolist()
    directory = resolve_model_directory(CLASSIFIERS["sentiment"])
    certified, plain = call_in_subprocess(_time_certified_and_plain, directory, tweets)
    match_count = (certified.outputs.argmax(1) == plain.outputs.argmax(1)).sum()
    agreement = f"{certified.seconds / plain.seconds:.1f} times the cost; {match_count} labels the same"
    yield Comparison("certified", f"{len(tweets)} tweets", certified, plain, agreement)


def _time_certified_and_plain(directory: Path, texts: list[str]) -> list[Timing]:
    classifier = Classifier.load(directory)
    classifier.certified().predict(["Warm her up."])
    models = (classifier.certified(), classifier)
    return [time_best_of_two(partial(model.predict, texts), len(texts)) for model in models]


def _time_classifier(directory: Path, texts: list[str]) -> Timing:
    classifier = Classifier.load(directory)
    classifier.predict(["Warm up."])
    return time_best_of_two(partial(classifier.predict, texts), len(texts))


def _time_pipeline(directory: Path, texts: list[str]) -> Timing:
    classifier: Any = pipeline("text-classification", str(directory), top_k=None, device=get_device())
    labels = [label for _, label in sorted(classifier.model.config.id2label.items())]

    def predict_probabilities(batch_size: int) -> np.ndarray:
        scores_by_label = [
            {entry["label"]: entry["score"] for entry in prediction}
            for prediction in classifier(texts, batch_size=batch_size)
        ]
        return np.array([[scores[label] for label in labels] for scores in scores_by_label])

    classifier("Warm up.")
    return time_best_batch_size(predict_probabilities, len(texts), BATCH_SIZES)


def _save_untrained_judge(directory: Path) -> None:
    torch.manual_seed(0)
    base_directory = resolve_model_directory(JUDGE_BASE_MODEL)
    load_model(AutoModelForMultipleChoice, base_directory, new_head=True).save_pretrained(directory)
    load_tokenizer(base_directory).save_pretrained(directory)


def _time_judge(directory: Path, replies: list[str]) -> Timing:
    judge = MultipleChoiceJudge.load(directory)
    judge.predict_stances(["Warm up."])
    return time_best_of_two(partial(judge.predict_stances, replies), len(replies))


def _time_baseline_judge(directory: Path, replies: list[str]) -> Timing:
    """Time a plain batched loop, because transformers has no pipeline for multiple choice."""
    model: Any = AutoModelForMultipleChoice.from_pretrained(directory).to(get_device())
    tokenizer, choices = load_tokenizer(directory), [f"{STEM} {ending}" for ending in ENDINGS.values()]

    @torch.inference_mode()
    def predict_stances(texts: list[str], batch_size: int) -> list[str]:
        choice_indices = []
        for start in range(0, len(texts), batch_size):
            batch = texts[start : start + batch_size]
            first_segments = [text for text in batch for _ in choices]
            encoding = tokenizer(first_segments, choices * len(batch), padding=True, return_tensors="pt")
            features = {
                name: ids.unflatten(0, (len(batch), -1)) for name, ids in encoding.to(model.device).items()
            }
            choice_indices += model(**features).logits.argmax(1).tolist()
        return [list(ENDINGS)[index] for index in choice_indices]

    predict_stances(["Warm up."], 1)
    return time_best_batch_size(partial(predict_stances, replies), len(replies), BATCH_SIZES)
