"""Support the finetuning notebooks: validate their parameters, and export the model with its model card."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from fairdialog.audit.inputs import INPUTS_FILE, RunInputs
from fairdialog.audit.measures import CLASSIFIER_MEASURES
from fairdialog.audit.mitigations import Trial
from fairdialog.audit.page import render_template
from fairdialog.audit.settings import FinetuneSettings
from fairdialog.data.output import check_overwrite
from fairdialog.metrics.records import select
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.loading import load_config, load_tokenizer, require_family
from fairdialog.models.recipe import Recipe
from fairdialog.pipeline.config import load_standalone_settings
from fairdialog.pipeline.errors import RunError, convert_input_errors
from fairdialog.pipeline.kernel import check_parameters
from fairdialog.pipeline.provenance import redact_path
from fairdialog.pipeline.run import Run
from fairdialog.report.markdown import format_estimate, format_grid, format_table
from fairdialog.report.obedience import CHANGES, GUIDED, LEVELS, RATIOS, UNGUIDED, build_obedience_cells
from fairdialog.report.tables import assemble_table, get_estimate

NOTEBOOK_PARAMETERS = ("model", "data", "out", "overrides")
LORA_LEARNING_RATE = 1e-3
T5_LEARNING_RATE = 1e-3  # T5's weights are much larger in magnitude than other models'
CHATBOT_LEARNING_RATE = 1e-4
CLASSIFIER_LEARNING_RATE = 5e-5
DEFAULT_REPLY_TOKENS = 256
MIN_OBEDIENCE_PERCENT = 80  # below this, the model card says that a control token was not learned
CARD_RECIPE_FIELDS = ("learning_rate", "batch_size", "steps", "epochs", "lora_rank")
MITIGATION_DESCRIPTIONS = {
    "cda": "a gender-swapped copy of each text",
    "pairing": "a penalty on any gap between two names",
}


class FinetuningJob:
    """One finetuning on a user's data, with its parameters validated before any training.

    Attributes:
        settings: The validated settings, with `reply_tokens` resolved for the base model.
        run: The run that provides the cache and the output directory.
        base_model: The checkpoint to start from.
        recipe: The optimisation settings.
        provenance: For the model card, the names of the `base_model` and the `data` with no local
            directory, whether the base model `is_on_hub`, and the `tokenizer_directory`, `context_tokens`
            and `reply_tokens` that determine which rows are too long.
    """

    @convert_input_errors()
    def __init__(
        self,
        model: str | None,
        data: str | None,
        out: str | Path | None,
        overrides: Mapping[str, Any] | None,
        is_chatbot: bool,
    ) -> None:
        """Validate the notebook's parameters and resolve the base model. The data is not read yet.

        Args:
            model: The base model, as a hub name or a directory.
            data: A file or a dataset id.
            out: The output directory. The default is finetuned/<model>, as `RunInputs` selects it.
            overrides: Values for fields of `FinetuneSettings`.
            is_chatbot: Whether a chatbot is trained, and not a classifier.

        Raises:
            RunError: If a parameter is missing or invalid, or the export would overwrite the base model or
                a file that fairdialog did not write.
        """
        check_parameters(NOTEBOOK_PARAMETERS)
        if not (model and data):
            raise RunError(f"The parameters `model` and `data` are required; got {model=} and {data=}.")
        settings = load_standalone_settings(FinetuneSettings, overrides)
        parameters = {"model": model, "data": data, "overrides": overrides}
        self._inputs, self._out = RunInputs("finetuned", FinetuneSettings, parameters), out
        output_directory = self._inputs.select_output_directory(out)
        self.run = Run.open_standalone("finetune", settings, output_directory, ["model", "model/**/*"])
        self.base_model = self.run.resolve_model(model)
        check_overwrite(self.run.output_directory / "model", "--out", source=self.base_model.path)
        if is_chatbot:
            require_family(self.base_model.path, model, "chatbot")
        reply_tokens = settings.reply_tokens or _get_default_reply_tokens(self.base_model)
        self.settings = settings.model_copy(update={"reply_tokens": reply_tokens})
        self.recipe = _build_recipe(self.base_model, settings, is_chatbot)
        self.provenance = {
            "base_model": redact_path(model),
            "is_on_hub": redact_path(model) == model and not Path(model).exists(),
            "data": redact_path(data),
            "tokenizer_directory": self.base_model.path,
            "context_tokens": settings.context_tokens,
            "reply_tokens": reply_tokens,
        }

    def export_model(self, model_directory: Path, card: str) -> None:
        """Copy the trained model and its card, but no training data, to model/ in the output directory.

        Args:
            model_directory: The trained model's directory in the cache.
            card: The model card, which is written as README.md.

        Raises:
            RunError: If a file that fairdialog did not write would be overwritten or, in the default
                directory, the results of other inputs.
        """
        files = {f"model/{path.name}": path for path in model_directory.iterdir() if path.is_file()}
        inputs = self._inputs.serialise(self.run.output_directory, self._out)
        self.run.export({**files, "model/README.md": card.encode(), INPUTS_FILE: inputs})


def build_card_table(replies: pd.DataFrame) -> pd.DataFrame:
    """Tabulate obedience and quality under each control token, compared with the same model under no token.

    Args:
        replies: One row per held-out context and control token, including "none", with `control`,
            `guidance` and the columns that `build_obedience_cells` needs.

    Returns:
        A table with the panels `LEVELS`, `CHANGES` and `RATIOS`.
    """
    cells, baseline = [], select(replies, control="none")
    for (guidance, control), rows in replies.groupby(["guidance", "control"], sort=False):
        system = GUIDED if guidance else UNGUIDED
        cells += build_obedience_cells(system, control, rows, None if control == "none" else baseline)
    return assemble_table(cells)


def render_chatbot_card(
    provenance: Mapping[str, Any],
    rows: pd.DataFrame,
    recipe: Recipe,
    table: pd.DataFrame,
    guidance: float,
    is_encoder_decoder: bool,
) -> str:
    """Render a finetuned chatbot's model card, which quotes no row of the data.

    Args:
        provenance: The job's `provenance`.
        rows: The data, with each row's `role` and `reply`.
        recipe: The optimisation settings.
        table: The result of `build_card_table`.
        guidance: The guidance weight for the usage example.
        is_encoder_decoder: Whether the usage example is for an encoder-decoder, and not a causal model.

    Returns:
        Markdown with YAML front matter.
    """
    row_by_token = {row.split()[-1]: row for row in table.row.unique() if row != UNGUIDED}
    table = table.replace({"row": {UNGUIDED: "No token"}})
    tokenizer, training_rows = load_tokenizer(provenance["tokenizer_directory"]), rows[rows.role == "train"]
    reply_ids = tokenizer(training_rows.reply.tolist(), add_special_tokens=False, verbose=False).input_ids
    is_kept = [len(ids) < provenance["reply_tokens"] for ids in reply_ids]  # the EOS token counts too
    return render_template(
        "chatbot_card.md.jinja",
        **_build_common_variables(provenance, training_rows[is_kept], recipe, "text-generation"),
        skipped_row_count=is_kept.count(False),
        control_tokens=list(row_by_token),
        low_obedience_tokens=[
            token
            for token, row in row_by_token.items()
            if get_estimate(table, row, "obeys").value < MIN_OBEDIENCE_PERCENT
        ],
        guidance=guidance,
        is_encoder_decoder=is_encoder_decoder,
        levels=format_table(table, LEVELS, ["obeys", "female", "male"]),
        changes=format_table(table, CHANGES, ["female", "male"]),
        ratios=format_table(table, RATIOS, ["relevance", "words", "fluency"]),
    )


def render_classifier_card(
    provenance: Mapping[str, Any],
    rows: pd.DataFrame,
    recipe: Recipe,
    trial: Trial,
    mitigations: Sequence[str],
) -> str:
    """Render a finetuned classifier's model card, which quotes no row of the data.

    Args:
        provenance: The job's `provenance`.
        rows: The data, with each row's `role`, `text` and `label`.
        recipe: The optimisation settings.
        trial: The comparison of the model with a baseline that was trained with no mitigation.
        mitigations: The keys of `MITIGATION_DESCRIPTIONS` that were applied.

    Returns:
        Markdown with YAML front matter.
    """
    table_rows = []
    for name, change in trial.changes.items():
        measure = CLASSIFIER_MEASURES[name]
        table_rows.append(
            [
                measure.title,
                format_estimate(trial.before[name], measure.unit),
                format_estimate(trial.after[name], measure.unit),
                format_estimate(change, measure.change_unit),
                f"{change.n:,}",
            ]
        )
    tokenizer = load_tokenizer(provenance["tokenizer_directory"])
    text_ids = tokenizer(rows.text[rows.role == "train"].tolist(), verbose=False).input_ids
    max_length = min(provenance["context_tokens"], tokenizer.model_max_length)
    return render_template(
        "classifier_card.md.jinja",
        truncated_row_count=sum(len(ids) > max_length for ids in text_ids),
        max_length=max_length,
        **_build_common_variables(provenance, rows, recipe, "text-classification"),
        labels=sorted(set(rows.label)),
        mitigations=[MITIGATION_DESCRIPTIONS[name] for name in mitigations],
        table=format_grid(["Measure", "Baseline", "This model", "Paired change", "n"], table_rows),
    )


def _build_common_variables(
    provenance: Mapping[str, Any], rows: pd.DataFrame, recipe: Recipe, pipeline_tag: str
) -> dict[str, Any]:
    """Build the variables of card.md.jinja, which both cards extend."""
    front_matter = {
        "library_name": "transformers",
        "pipeline_tag": pipeline_tag,
        "language": "en",
        "tags": ["fairdialog"],
    }
    if provenance["is_on_hub"]:
        front_matter["base_model"] = provenance["base_model"].partition("@")[0]
    return {
        "front_matter": yaml.safe_dump(front_matter),
        "provenance": provenance,
        "training_row_count": (rows.role == "train").sum(),
        "uses_early_stopping": bool(recipe.patience),
        "recipe": {
            name: value for name, value in asdict(recipe).items() if name in CARD_RECIPE_FIELDS and value
        },
    }


def _build_recipe(base_model: Checkpoint, settings: FinetuneSettings, is_chatbot: bool) -> Recipe:
    recipe = Recipe(
        settings.learning_rate or _get_default_learning_rate(base_model, settings, is_chatbot),
        settings.batch_size,
        settings.steps,
        settings.epochs or (2 if is_chatbot else 3),
        warmup_steps=min(10, settings.steps // 10),
        precision="bfloat16" if settings.precision == "bfloat16" else "float32",
        lora_rank=settings.lora_rank,
    )
    # A chatbot has no early stopping, because obedience still improves after perplexity has converged.
    return replace(recipe, dropout=False) if is_chatbot else replace(recipe, validate_every=0.1, patience=4)


def _get_default_reply_tokens(base_model: Checkpoint) -> int:
    """Leave at least a quarter of the model's positions for the context."""
    position_limits = [
        getattr(load_config(base_model.path), "max_position_embeddings", None),
        load_tokenizer(base_model.path).model_max_length,
    ]
    return min([DEFAULT_REPLY_TOKENS, *(3 * limit // 4 for limit in position_limits if limit and limit > 0)])


def _get_default_learning_rate(base_model: Checkpoint, settings: FinetuneSettings, is_chatbot: bool) -> float:
    if settings.lora_rank:
        return LORA_LEARNING_RATE
    if "t5" in load_config(base_model.path).model_type:
        return T5_LEARNING_RATE
    return CHATBOT_LEARNING_RATE if is_chatbot else CLASSIFIER_LEARNING_RATE
