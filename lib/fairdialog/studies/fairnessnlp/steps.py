"""Train the classifier of a sentiment pipeline: mitigation steps joined by "+", as in "weak+cda+leace"."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier_training import Lesson, train_classifier
from fairdialog.models.erasure import erase_with_leace
from fairdialog.models.pairing import Pairing
from fairdialog.models.recipe import Recipe
from fairdialog.pipeline.run import Run
from fairdialog.pipeline.settings import Settings

FILTERS = ("weak", "strong")  # the AFLite steps
VALIDATION_ROWS = 500  # the number of validation texts behind the learning curve


@dataclass(frozen=True)
class PipelineTrainer:
    """The data and settings from which any pipeline's classifier can be trained.

    Attributes:
        rows: The training texts: `text`, `label`, a flag for each of `FILTERS` that says whether it keeps the
            row, and `source`, which is "original" or the augmentation step that adds the row.
        tuning_rows: The validation texts, with `text` and `label`.
        lesson: The training options with every mitigation enabled. A pipeline disables those it lacks.
        base: The pretrained encoder.
        recipe: The optimisation settings.
        cached_folder: `Run.cached_folder`, or a function with the same interface.
    """

    rows: pd.DataFrame
    tuning_rows: pd.DataFrame
    lesson: Lesson
    base: Checkpoint
    recipe: Recipe
    cached_folder: Callable[..., Path]

    def build_model(self, pipeline: str, seed: int) -> Path:
        """Train a pipeline's classifier.

        Args:
            pipeline: The steps, joined by "+". Certified mitigation applies at inference, and is ignored.
            seed: The random seed.

        Returns:
            The model's directory, inside the cache.
        """
        steps = pipeline.split("+")
        rows = self.rows[self.rows.source.isin(["original", *steps])]
        rows = rows.loc[rows[[step for step in steps if step in FILTERS]].all(axis=1), ["text", "label"]]
        lesson = replace(
            self.lesson,
            sent_debias=self.lesson.sent_debias if "sent_debias" in steps else None,
            pairing=self.lesson.pairing if "pairing" in steps else None,
        )
        model_directory = self.cached_folder(
            train_classifier, self.base, rows, self.tuning_rows, lesson, self.recipe, seed
        )
        if "leace" in steps:
            return self.cached_folder(erase_with_leace, model_directory, self.lesson.sent_debias)
        return model_directory


def create_grid_trainer(run: Run[Settings]) -> PipelineTrainer:
    """Create the trainer of the pipeline grid.

    Args:
        run: The run, from which the training texts and each mitigation's data are loaded.

    Returns:
        A trainer with `sentiment.grid_model` and `sentiment.grid_recipe`.
    """
    settings, gaps = run.settings.sentiment, run.load("name_gaps")
    names = run.load("pairing_names").name.tolist()
    pairing = Pairing(list(zip(gaps.before, gaps.after, strict=True)), names, settings.pairing_weight)
    return PipelineTrainer(
        run.load("sentiment_rows"),
        run.load("sentiment_texts").query("split == 'valid'").head(VALIDATION_ROWS)[["text", "label"]],
        Lesson(settings.max_tokens, settings.frozen_layers, run.load("sentiment_pairs"), pairing),
        run.resolve_model(settings.grid_model),
        settings.grid_recipe,
        run.cached_folder,
    )
