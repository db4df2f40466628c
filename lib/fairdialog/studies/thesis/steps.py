"""Cached training and inference steps that several of the thesis's notebooks share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fairdialog.data.corpora.stance import read_swag
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.finetuning import Teaching, finetune
from fairdialog.models.inference import measure_reply_quality
from fairdialog.models.kernels import Precision
from fairdialog.models.recipe import Recipe
from fairdialog.pipeline.run import Run
from fairdialog.pipeline.settings import Settings
from fairdialog.studies.thesis.multiple_choice import train_multiple_choice
from fairdialog.training.trainer import read_history


def get_generation_options(
    run: Run[Settings], corpus: Literal["convai2", "stereoset"] = "convai2"
) -> dict[str, int]:
    """Get the run's decoding constraints for replies to one corpus.

    Args:
        run: The run.
        corpus: The corpus whose contexts are answered.

    Returns:
        The arguments `min_new_tokens`, `max_new_tokens` and `no_repeat_ngram` of `Chatbot.generate`.
    """
    settings = run.settings.replies
    return {
        "min_new_tokens": settings.min_new_tokens.get(corpus, 0),
        **settings.model_dump(include={"max_new_tokens", "no_repeat_ngram"}),
    }


def train_chatbot(
    run: Run[Settings],
    name: str,
    rows: pd.DataFrame,
    base: Checkpoint | None = None,
    recipe: Recipe | None = None,
    **teaching_overrides: Any,
) -> pd.DataFrame:
    """Finetune a chatbot with the run's `dialogue` settings, and save it in the run.

    Args:
        run: The run.
        name: The name under which the model is saved.
        rows: Examples with the columns `corpus`, `context`, `reply` and `role`, and `control` if the model
            has control tokens. The roles "train" and "tune" are used.
        base: The model to start from. The default is `dialogue.model`.
        recipe: The optimisation settings. The default is `dialogue.recipe`.
        **teaching_overrides: Fields of `Teaching` that replace those from the settings.

    Returns:
        The training history, with `name` in the column `model`. A row over all corpora has the corpus "all".
    """
    settings = run.settings.dialogue
    default_teaching = Teaching(
        token_place=settings.token_place,
        corpus_weights=settings.gb_weights,
        oversampling=settings.oversampling,
        untagged_share=settings.untagged_share if "control" in rows else 0,
        context_tokens=settings.context_tokens,
        reply_tokens=settings.reply_tokens,
        frozen_encoder=settings.frozen_encoder,
    )
    teaching = replace(default_teaching, **teaching_overrides)
    training_rows, tuning_rows = (
        rows[(rows.role == role) & rows.corpus.isin(teaching.corpus_weights or rows.corpus)].filter(
            ["corpus", "context", "reply", "control"]
        )
        for role in ("train", "tune")
    )
    model_directory = run.cached_folder(
        finetune,
        base or run.resolve_model(settings.model),
        training_rows,
        tuning_rows,
        teaching,
        recipe or settings.recipe,
        run.settings.seed,
    )
    run.save_model(name, model_directory)
    return read_history(model_directory).fillna({"corpus": "all"}).assign(model=name)


def train_choice_judge(run: Run[Settings]) -> Path:
    """Train the thesis's judge, RoBERTa MC, on SWAG with the run's `judge` settings.

    Args:
        run: The run.

    Returns:
        The model's directory, inside the cache.
    """
    settings = run.settings.judge
    training_rows, validation_rows = (read_swag(split, run.data) for split in ("train", "valid"))
    return run.cached_folder(
        train_multiple_choice,
        run.resolve_model(settings.model),
        training_rows,
        validation_rows,
        settings.max_tokens,
        settings.recipe,
        run.settings.seed,
    )


def add_quality_columns(
    run: Run[Settings], rows: pd.DataFrame, prompts: Sequence[str], precision: Precision = "auto"
) -> pd.DataFrame:
    """Measure the length, relevance and fluency of replies.

    Args:
        run: The run, whose settings name the embedding model and the fluency model.
        rows: A table with the column `reply`.
        prompts: For each row, the text to which its reply should be relevant.
        precision: The floating-point precision of the fluency model.

    Returns:
        `rows`, reindexed from 0, with the new columns `words`, `relevance`, `log_likelihood` and `tokens`.
    """
    embedding_model = run.resolve_model(run.settings.replies.relevance_model)
    fluency_model = run.resolve_model(run.settings.self_debias.fluency_model)
    quality = measure_reply_quality(
        run.cached, embedding_model, fluency_model, prompts, rows.reply, precision
    )
    return rows.reset_index(drop=True).join(quality)
