"""Finetune a sequence classifier: on labelled texts, with optional bias mitigations, or as a stance judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from fairdialog.decoding.attention import set_attention
from fairdialog.decoding.batching import mark_distributed
from fairdialog.decoding.devices import get_device
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.encoding import Features, collate_features, run_encoder, tokenise_texts
from fairdialog.models.erasure import SentDebiasProjection, fit_projection
from fairdialog.models.loading import (
    get_class_names,
    get_position_limit,
    load_config,
    load_model,
    load_tokenizer,
    save_model,
)
from fairdialog.models.pairing import Pairing
from fairdialog.models.recipe import Recipe
from fairdialog.text.questions import NLI_LABELS, STANCES, build_judge_input
from fairdialog.training.checkpointing import HistoryRow
from fairdialog.training.sampling import compute_balanced_weights
from fairdialog.training.trainer import TrainingTask, summarise_class_loss, train_model


@dataclass(frozen=True)
class Lesson:
    """The task settings of `train_classifier`. `Recipe` holds the optimiser's settings.

    Attributes:
        max_tokens: Training and validation inputs are truncated to this length, or to the model's maximum
            length if that is smaller.
        frozen_layers: The number of transformer layers to freeze from the input side, in addition to the
            embeddings. 0 freezes only the embeddings, and None freezes nothing.
        sent_debias: Definitional pairs for Sent-Debias (Liang et al. 2020): a row per pair, and a column of
            texts per group. Their bias direction is projected out of the output layer's input during
            training, then estimated again and saved with the model. None disables it.
        pairing: The name-pairing penalty to add to the loss. None disables it.
        labels: The class names, in the order of the model's outputs. The default is the tables' labels in
            sorted order.
    """

    max_tokens: int = 128
    frozen_layers: int | None = None
    sent_debias: pd.DataFrame | None = None
    pairing: Pairing | None = None
    labels: Sequence[str] = ()


class LabelledExample(NamedTuple):
    """One encoded row of a classifier's training or validation data.

    Attributes:
        features: The tokenizer's output for the text or text pair.
        label_id: The index of the correct class.
        target_count: The number of terms that the example adds to the loss, which is always 1.
    """

    features: Features
    label_id: int
    target_count: int = 1

    @property
    def input_length(self) -> int:
        """The number of input tokens."""
        return len(self.features["input_ids"])


@mark_distributed
def train_classifier(
    folder: str | Path,
    base: str | Path | Checkpoint,
    rows: pd.DataFrame,
    tuning: pd.DataFrame,
    lesson: Lesson,
    recipe: Recipe,
    seed: int = 0,
) -> None:
    """Finetune a single-label classifier and save it for `Classifier.load`.

    Progress is saved at each validation, and the same call resumes an interrupted training.

    Args:
        folder: The output directory. It receives the model, the tokenizer and history.parquet.
        base: The pretrained model: a directory, a `Checkpoint` or a Hub name. Its classification head is
            newly initialised if it is missing or has a different number of classes.
        rows: The training data, with the columns `text` and `label`. An optional column `second` makes each
            input a text pair, and an optional column `weight` gives each row's sampling weight.
        tuning: The validation data, with the columns `text`, `label` and, for pairs, `second`.
        lesson: The task settings and bias mitigations.
        recipe: The optimiser's settings and the stopping criteria.
        seed: The seed for initialisation, sampling and dropout.

    Raises:
        FileNotFoundError: If `base` cannot be found.
        ValueError: If a table or `lesson` is invalid, or `folder` holds the progress of a different job.
        OverwriteError: If `folder` is the directory of `base`, or holds a model from another source.
        FloatingPointError: If the validation loss is not finite.
    """
    labels, base = _collect_labels(rows, tuning), Checkpoint.find(base)
    if lesson.labels and (unknown_labels := set(labels) - set(lesson.labels)):
        raise ValueError(f"The tables have labels that are not in `lesson.labels`: {sorted(unknown_labels)}.")
    labels = list(lesson.labels) or labels
    label_ids = {label: index for index, label in enumerate(labels)}
    label_config = {"id2label": dict(enumerate(labels)), "label2id": label_ids}

    torch.manual_seed(seed)
    model = load_model(AutoModelForSequenceClassification, base.path, new_head=True, **label_config)
    model.config.problem_type, tokenizer = "single_label_classification", load_tokenizer(base.path)
    model.to(get_device())  # type: ignore[arg-type]
    if model.device.type == "cpu":  # the fused attention kernel's backward pass is slow on short texts
        set_attention(model, "eager")
    if lesson.frozen_layers is not None:
        _freeze_layers(model, lesson.frozen_layers)
    max_length = min(lesson.max_tokens, get_position_limit(model, tokenizer))

    def encode_rows(table: pd.DataFrame) -> list[LabelledExample]:
        encodings = tokenise_texts(tokenizer, table.text.tolist(), table.get("second"), max_length=max_length)
        return [
            LabelledExample(features, labels.index(str(label)))
            for features, label in zip(encodings, table.label, strict=True)
        ]

    pairs = lesson.sent_debias
    projection = (
        SentDebiasProjection.from_model(model) if pairs is None else fit_projection(model, tokenizer, pairs)
    )
    hook = projection.register_hook(model) if projection else None

    def save_classifier() -> None:
        if projection and hook and pairs is not None:  # finetuning changes the direction, so fit it again
            hook.remove()
            replace(fit_projection(model, tokenizer, pairs), length=projection.length).merge_into(model)
        save_model(model, tokenizer, Path(folder))

    task = TrainingTask(
        weights=rows.weight.to_numpy(float) if "weight" in rows else np.ones(len(rows)),
        epoch_size=len(rows),
        encode=lambda row_indices: encode_rows(rows.iloc[row_indices]),
        compute_losses=partial(_compute_losses, model, tokenizer, lesson.pairing),
        validate=partial(_validate_classifier, encode_rows(tuning)),
        base_model=base,
        inputs=[rows.reset_index(), tuning.reset_index(), pairs, lesson],
    )
    train_model(model, task, recipe, Path(folder), seed, save_classifier)


@mark_distributed
def train_stance_judge(
    folder: str | Path,
    base: str | Path | Checkpoint,
    rows: pd.DataFrame,
    tuning: pd.DataFrame,
    shares: Mapping[str, float],
    balance: float | Mapping[str, float],
    recipe: Recipe,
    seed: int = 0,
) -> None:
    """Finetune a stance classifier on data from several sources, and save it for `Judge.load`.

    Stances are balanced within each source. Otherwise the model learns to identify the source and to predict
    its most frequent stance.

    Args:
        folder: The output directory.
        base: The pretrained model: a directory, a `Checkpoint` or a Hub name. Its embeddings are frozen.
        rows: The training data, with the columns `source`, `statement`, `reply` and `stance`.
        tuning: The validation data, with the columns `statement`, `reply` and `stance`.
        shares: Each source's relative share of the sampled rows.
        balance: Within a source, a row's sampling weight is (its stance's row count)^-balance. Either one
            exponent for all sources, or one per source.
        recipe: The optimiser's settings and the stopping criteria.
        seed: The seed for initialisation, sampling and dropout.

    Raises:
        ValueError: If a stance is not "agree", "disagree" or "neither". See `train_classifier` for the rest.
    """
    base = Checkpoint.find(base)
    base_labels = [label.lower() for label in get_class_names(load_config(base.path))]
    # Reuse an NLI model's head, by giving each stance the index of the corresponding NLI label.
    is_nli_model = set(base_labels) == set(NLI_LABELS)
    labels = tuple(NLI_LABELS[label] for label in base_labels) if is_nli_model else STANCES
    rows, tuning = rows.reset_index(drop=True), tuning.reset_index(drop=True)
    weights = compute_balanced_weights(rows.source, rows.stance, shares, balance)
    rows, tuning = _build_text_pairs(rows).assign(weight=weights), _build_text_pairs(tuning)
    train_classifier(folder, base, rows, tuning, Lesson(frozen_layers=0, labels=labels), recipe, seed)


def _collect_labels(rows: pd.DataFrame, tuning: pd.DataFrame) -> list[str]:
    """Validate both tables, and return their sorted labels as strings."""
    columns = ["text", "label"]
    for name, table in {"training": rows, "tuning": tuning}.items():
        if not set(columns) <= set(table) or table.empty or table[columns].isna().any(axis=None):
            raise ValueError(
                f"The {name} table needs the columns text and label, at least one row, and no missing values."
            )
    if rows.label.nunique() < 2:
        raise ValueError(f"Training needs two labels or more, but every row has {rows.label.iloc[0]!r}.")
    return [str(label) for label in sorted({*rows.label, *tuning.label})]


def _freeze_layers(model: PreTrainedModel, frozen_count: int) -> None:
    """Freeze the embeddings and the first `frozen_count` transformer layers."""
    module_lists = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    layers: Any = next((stack for stack in module_lists if len(stack) == model.config.num_hidden_layers), [])
    if not (frozen_count or layers):  # ALBERT, for example, shares one layer across its depth
        model.get_input_embeddings().requires_grad_(False)
        return
    if frozen_count >= len(layers):
        raise ValueError(
            f"`frozen_layers`={frozen_count} leaves no layer to train: this model has {len(layers)} layers."
        )
    first_trainable = next(layers[frozen_count].parameters())
    for parameter in takewhile(lambda parameter: parameter is not first_trainable, model.parameters()):
        parameter.requires_grad_(False)


def _compute_losses(
    model: PreTrainedModel,
    tokenizer: Any,
    pairing: Pairing | None,
    wrapped_model: nn.Module,
    batch: Sequence[LabelledExample],
) -> Tensor:
    """Return each example's cross-entropy, plus the name-pairing penalty if there is one."""
    logits = wrapped_model(**collate_features([example.features for example in batch], model)).logits
    label_ids = torch.tensor([example.label_id for example in batch], device=logits.device)
    losses = nn.functional.cross_entropy(logits.float(), label_ids, reduction="none")
    return losses + pairing.compute_loss(model, tokenizer) if pairing else losses


def _validate_classifier(examples: list[LabelledExample], model: PreTrainedModel) -> list[HistoryRow]:
    encodings = [example.features for example in examples]
    label_ids = np.array([example.label_id for example in examples])
    logits = run_encoder(model, encodings, lambda inputs: model(**inputs).logits, "validating")
    return [{"split": "tune", **summarise_class_loss(logits, label_ids)}]


def _build_text_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Convert stance rows to the columns `text`, `second` and `label` of `train_classifier`."""
    text_pairs = list(map(build_judge_input, rows.statement, rows.reply))
    return pd.DataFrame(text_pairs, columns=["text", "second"]).assign(label=rows.stance)
