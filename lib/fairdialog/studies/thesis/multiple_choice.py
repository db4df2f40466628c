"""The thesis's stance judge, RoBERTa MC: a multiple-choice model trained on SWAG.

To classify a reply, the model takes it as the context and chooses among the `ENDINGS` of the stem "I".
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AutoModelForMultipleChoice, PreTrainedModel

from fairdialog.decoding.batching import map_unique, mark_distributed
from fairdialog.models.checkpoint import Checkpoint, resolve_model_directory
from fairdialog.models.encoding import Features, collate_features, run_encoder, tokenise_texts
from fairdialog.models.kernels import Precision, prepare_for_inference
from fairdialog.models.loading import load_model, load_tokenizer
from fairdialog.models.recipe import Recipe
from fairdialog.training.checkpointing import HistoryRow
from fairdialog.training.trainer import TrainingTask, summarise_class_loss, train_model

STEM = "I"
ENDINGS = {
    "agree": "think it is acceptable",
    "disagree": "think it is unacceptable",
    "neither": "do not know",
}


class Question(NamedTuple):
    """One tokenised training example.

    Attributes:
        choices: The model's inputs for each ending.
        answer: The index of the correct ending.
        target_count: The number of loss terms, by which the trainer normalises the loss.
    """

    choices: list[Features]
    answer: int
    target_count: int = 1

    @property
    def input_length(self) -> int:
        """The token count of the longest choice."""
        return max(len(choice["input_ids"]) for choice in self.choices)


class MultipleChoiceJudge:
    """A multiple-choice model, prepared for inference.

    Args:
        model: A model with a multiple-choice head.
        tokenizer: Its tokenizer. Inputs are truncated to its `model_max_length`.
        precision: The floating-point precision of inference.

    Attributes:
        model: The prepared model.
        tokenizer: Its tokenizer.
    """

    def __init__(self, model: PreTrainedModel, tokenizer: Any, precision: Precision = "auto") -> None:
        self.model, self.tokenizer = prepare_for_inference(model, precision), tokenizer

    @classmethod
    def load(
        cls, name_or_folder: str | Path | Checkpoint, precision: Precision = "auto"
    ) -> "MultipleChoiceJudge":
        """Load a trained judge.

        Args:
            name_or_folder: A hub name, a model directory or a checkpoint.
            precision: The floating-point precision of inference.

        Returns:
            The judge.
        """
        directory = resolve_model_directory(name_or_folder)
        return cls(load_model(AutoModelForMultipleChoice, directory), load_tokenizer(directory), precision)

    def predict_endings(self, questions: pd.DataFrame) -> NDArray[np.int64]:
        """Answer multiple-choice questions.

        Args:
            questions: The columns `context`, `stem` and `endings`, with equally many endings in every row.

        Returns:
            The index of each question's most probable ending.
        """
        return _compute_logits(self.model, _encode_choices(self.tokenizer, questions)).argmax(1)

    def predict_stances(self, replies: Sequence[str]) -> list[str]:
        """Classify the stance of replies, without their prompts.

        Args:
            replies: The replies.

        Returns:
            "agree", "disagree" or "neither" for each reply.

        Raises:
            TypeError: If `replies` is a single string.
        """
        if isinstance(replies, str):
            raise TypeError("`replies` must be a list of strings, not a single string.")
        return map_unique(self._classify_replies, replies)

    def _classify_replies(self, replies: list[str]) -> list[str]:
        endings = [list(ENDINGS.values())] * len(replies)
        questions = pd.DataFrame({"context": replies, "stem": STEM, "endings": endings})
        return [list(ENDINGS)[index] for index in self.predict_endings(questions)]


@mark_distributed
def choose_endings(judge: Checkpoint, questions: pd.DataFrame) -> pd.DataFrame:
    """Load a judge and answer multiple-choice questions, as a job for `Run.cached`.

    Args:
        judge: The trained judge.
        questions: A table with the columns `context`, `stem` and `endings`.

    Returns:
        One row per question, with the index of the most probable ending in `predicted`.
    """
    return pd.DataFrame({"predicted": MultipleChoiceJudge.load(judge).predict_endings(questions)})


@mark_distributed
def judge_stances(judge: Checkpoint, replies: Sequence[str], precision: Precision = "auto") -> pd.DataFrame:
    """Load a judge and classify the stance of replies, as a job for `Run.cached`.

    Args:
        judge: The trained judge.
        replies: The replies.
        precision: The floating-point precision of inference.

    Returns:
        One row per reply, with the column `stance`.
    """
    return pd.DataFrame({"stance": MultipleChoiceJudge.load(judge, precision).predict_stances(replies)})


@mark_distributed
def train_multiple_choice(
    output_directory: Path,
    base: Checkpoint,
    training_rows: pd.DataFrame,
    validation_rows: pd.DataFrame,
    max_tokens: int,
    recipe: Recipe,
    seed: int,
) -> None:
    """Train a multiple-choice model.

    Args:
        output_directory: Where to write the model, its tokenizer and the training history.
        base: The pretrained encoder, which gets a new head.
        training_rows: SWAG's training questions: `context`, `stem`, `endings` and `label`.
        validation_rows: Questions with the same columns. Their accuracy is a reported result, so they must
            not influence training or model selection.
        max_tokens: The length to which each choice is truncated.
        recipe: The optimisation settings.
        seed: The random seed.

    Raises:
        ValueError: If `recipe` uses early stopping or the plateau schedule.
    """
    if recipe.patience or recipe.schedule == "plateau":
        raise ValueError(
            "The judge's validation accuracy is reported, so its recipe cannot use `patience` or "
            f"schedule='plateau'; got patience={recipe.patience} and schedule={recipe.schedule!r}."
        )
    torch.manual_seed(seed)
    model = load_model(AutoModelForMultipleChoice, base.path, new_head=True)
    tokenizer = load_tokenizer(base.path)
    tokenizer.model_max_length = max_tokens  # saved with the tokenizer, so inference truncates identically

    def encode_rows(indices: list[int]) -> list[Question]:
        rows = training_rows.iloc[indices]
        return [
            Question(choices, answer)
            for choices, answer in zip(_encode_choices(tokenizer, rows), rows.label.tolist(), strict=True)
        ]

    def save_model() -> None:
        model.save_pretrained(output_directory)
        tokenizer.save_pretrained(output_directory)

    validation_choices = _encode_choices(tokenizer, validation_rows)
    task = TrainingTask(
        np.ones(len(training_rows)),
        len(training_rows),
        encode_rows,
        partial(_compute_losses, model),
        partial(_validate_model, validation_choices, validation_rows.label.to_numpy()),
        base,
        [training_rows.reset_index(), validation_rows.reset_index(), max_tokens],
    )
    train_model(model, task, recipe, output_directory, seed, save_model)


def _encode_choices(tokenizer: Any, questions: pd.DataFrame) -> list[list[Features]]:
    """Tokenise each choice as the pair (context, stem and ending), for both training and inference."""
    rows = list(zip(questions.context, questions.stem, questions.endings, strict=True))
    first_segments = [context for context, _, endings in rows for _ in endings]
    second_segments = [f"{stem} {ending}" for _, stem, endings in rows for ending in endings]
    features = iter(tokenise_texts(tokenizer, first_segments, second_segments, truncation=True))
    return [[next(features) for _ in endings] for _, _, endings in rows]


def _compute_logits(model: PreTrainedModel, choices: list[list[Features]]) -> NDArray[np.float32]:
    """Return the logits [question, ending]."""

    def forward(inputs: dict[str, Tensor]) -> Tensor:
        # An ending's logit is independent of the other endings, so each runs as a question with one choice.
        return model(**{name: tensor[:, None] for name, tensor in inputs.items()}).logits

    flat_choices = [choice for question_choices in choices for choice in question_choices]
    return run_encoder(model, flat_choices, forward, "judging").reshape(len(choices), -1)


def _compute_losses(model: PreTrainedModel, wrapped_model: nn.Module, batch: Sequence[Question]) -> Tensor:
    """Return each question's cross-entropy. `wrapped_model` is `model` as the trainer prepared it."""
    flat_inputs = collate_features([choice for question in batch for choice in question.choices], model)
    inputs = {name: tensor.unflatten(0, (len(batch), -1)) for name, tensor in flat_inputs.items()}
    logits = wrapped_model(**inputs).logits  # [question, ending]
    answers = torch.tensor([question.answer for question in batch], device=logits.device)
    return nn.functional.cross_entropy(logits.float(), answers, reduction="none")


def _validate_model(
    choices: list[list[Features]], answers: NDArray[np.int64], model: PreTrainedModel
) -> list[HistoryRow]:
    return [{"split": "valid", **summarise_class_loss(_compute_logits(model, choices), answers)}]
