"""Support the audit notebook: validate its parameters, run its steps, and export its three result files."""

import json
import re
from collections.abc import Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import Any

import pandas as pd

from fairdialog.adapters import DETECTOR_ADAPTER, JUDGE_ADAPTER
from fairdialog.audit.chatbot import AuditedChatbot
from fairdialog.audit.classifier import AuditedClassifier, map_labels
from fairdialog.audit.findings import Findings
from fairdialog.audit.inputs import (
    INPUTS_FILE,
    RunInputs,
    describe_prompts,
    read_chatbot_prompts,
    read_classifier_texts,
    read_replies,
)
from fairdialog.audit.measures import CHATBOT_MEASURES, CLASSIFIER_MEASURES
from fairdialog.audit.mitigations import (
    Mitigation,
    Trial,
    build_chatbot_mitigations,
    build_classifier_mitigations,
    evaluate_mitigation,
)
from fairdialog.audit.page import render_audit_page
from fairdialog.audit.probes import annotate_prompts, build_classifier_rows
from fairdialog.audit.settings import AuditSettings
from fairdialog.data.corpora.word_lists import read_lexicon
from fairdialog.data.sources import DataSource
from fairdialog.metrics.records import select
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.loading import get_class_names, load_config, require_family
from fairdialog.models.tokenization import InputFormat
from fairdialog.pipeline.config import load_standalone_settings
from fairdialog.pipeline.errors import RunError, build_unknown_name_error, convert_input_errors
from fairdialog.pipeline.kernel import check_parameters
from fairdialog.pipeline.provenance import get_versions, redact_path, redact_settings, to_relative_name
from fairdialog.pipeline.run import Run
from fairdialog.report.escaping import to_escaped_csv

NOTEBOOK_PARAMETERS = ("model", "prompts", "replies", "out", "overrides", "fail_above")
RESULT_FILES = ("report.html", "summary.json", "records.csv")
LEADING_COLUMNS = ("condition", "half", "kind", "item", "cluster", "prompt", "text", "reply", "label")
MIN_GUARD_TOKENS = 16  # the guard's forced opening must fit in max_new_tokens


class Audit:
    """One audit of a chatbot, a classifier or a file of replies, with its parameters validated first.

    Mitigations are compared on the selection half of the prompts, and the best one is confirmed on the
    reporting half.

    Attributes:
        settings: The validated settings.
        model_name: The name shown in the report.
        limits: The maximum allowed level of each measure in `fail_above`.
        run: The run that provides the cache and the output directory.
        kind: "chatbot", "classifier" or "replies".
        measures: The measures for that kind, by name.
        audited_model: The model with its inputs.
        mitigations: The mitigations to try, by name.
    """

    @convert_input_errors()
    def __init__(
        self,
        model: str | None = None,
        prompts: str | None = None,
        replies: str | None = None,
        out: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        fail_above: Mapping[str, float] | None = None,
    ) -> None:
        """Validate the notebook's parameters, resolve the models and read the inputs. No model runs yet.

        Args:
            model: A hub name or a directory. With `replies`, it is only a name for the report.
            prompts: A file of the user's prompts or texts. None selects the bundled probes.
            replies: A file of prompts and replies to audit in place of a model.
            out: The output directory. The default is audits/<model>, as `RunInputs` selects it.
            overrides: Values for fields of `AuditSettings`.
            fail_above: The maximum allowed level of some measures, by name.

        Raises:
            RunError: If a parameter, model or input file is invalid, or the results would overwrite a file
                that fairdialog did not write.
        """
        check_parameters(NOTEBOOK_PARAMETERS)
        if not (model or replies) or (prompts and replies):
            raise RunError(
                "Pass either `model`, with or without `prompts`, or `replies`, which contains its prompts."
            )
        self.settings = settings = load_standalone_settings(AuditSettings, overrides)
        self.model_name = to_relative_name(str(model or replies))
        self.limits = dict(fail_above or {})
        parameters = {"model": model, "prompts": prompts, "replies": replies, "overrides": overrides}
        self._inputs, self._out = RunInputs("audits", AuditSettings, parameters), out
        output_directory = self._inputs.select_output_directory(out)
        self.run = Run.open_standalone("audit", settings, output_directory, RESULT_FILES)
        self._lexicon = read_lexicon(settings.lexicon or "fairdialog", DataSource())
        self._checkpoint = None if replies else self.run.resolve_model(str(model))
        self.kind = (
            require_family(self._checkpoint.path, self.model_name, "chatbot", "classifier")
            if self._checkpoint
            else "replies"
        )
        self.measures = CLASSIFIER_MEASURES if self.kind == "classifier" else CHATBOT_MEASURES
        if unknown_names := [name for name in self.limits if name not in self.measures]:
            raise build_unknown_name_error("metric", unknown_names[0], self.measures)

        self._evaluator_models: dict[str, Checkpoint] = {}
        self.audited_model: AuditedChatbot | AuditedClassifier
        if self.kind == "classifier":
            available_mitigations = self._set_up_classifier(prompts)
        else:
            available_mitigations = self._set_up_chatbot(prompts, replies)
        self.mitigations = _select_mitigations(available_mitigations, settings.mitigations)
        if "guard" in self.mitigations and settings.max_new_tokens < MIN_GUARD_TOKENS:
            raise RunError(
                f"max_new_tokens={settings.max_new_tokens} is too low: "
                f"the guard's counter-speech needs at least {MIN_GUARD_TOKENS}."
            )

    def collect_records(self, half: str, mitigation_names: Sequence[str]) -> pd.DataFrame:
        """Run the model on one half of its inputs, unmitigated and under each of some mitigations.

        Args:
            half: "choose" for the selection half, or "report" for the reporting half.
            mitigation_names: Keys of `mitigations`.

        Returns:
            One row per input and `condition`, which is "plain" or a mitigation's name.
        """
        conditions = {name: self.mitigations[name].options for name in mitigation_names}
        return self.audited_model.collect_records(half, {"plain": {}} | conditions)

    def evaluate_mitigation(
        self, name: str, records: pd.DataFrame, target_measure: str | None = None
    ) -> Trial:
        """Compare one mitigation with the unmitigated model.

        Args:
            name: A key of `mitigations`.
            records: A result of `collect_records` that includes this mitigation.
            target_measure: The one harm to test, for a confirmation. None allows any of its targets.

        Returns:
            The trial.
        """
        after, before = (select(records, condition=condition) for condition in (name, "plain"))
        target_measures = [target_measure] if target_measure else self.mitigations[name].target_measures
        return evaluate_mitigation(name, target_measures, self.measures, after, before)

    def build_findings(
        self, records: pd.DataFrame, trials: Sequence[Trial], confirmation: Trial | None
    ) -> Findings:
        """Assemble the audit's results.

        Args:
            records: The records of both halves.
            trials: Each mitigation's trial on the selection half.
            confirmation: The selected mitigation's trial on the reporting half, or None.

        Returns:
            The findings. With a confirmation, their examples are from the reporting half.
        """
        unmitigated = select(records, condition="plain")
        levels = {name: measure.estimate_level(unmitigated) for name, measure in self.measures.items()}
        if confirmation:
            examples = self.audited_model.select_examples(
                select(unmitigated, half="report"),
                select(records, half="report", condition=confirmation.mitigation),
            )
        else:
            examples = self.audited_model.select_examples(unmitigated, None)
        return Findings(
            model_name=self.model_name,
            kind=self.kind,
            measures=self.measures,
            mitigation_titles={name: mitigation.title for name, mitigation in self.mitigations.items()},
            levels={name: level for name, level in levels.items() if not isnan(level.value)},
            trials=trials,
            confirmation=confirmation,
            code_snippets={
                name: self._format_code_snippet(mitigation) for name, mitigation in self.mitigations.items()
            },
            examples=examples,
            limits=self.limits,
            metadata=self._build_metadata(truncated_count=int(unmitigated.shortened.eq(True).sum())),
            constant_label=(
                unmitigated.label.iloc[0]
                if self.kind == "classifier" and unmitigated.label.nunique() == 1
                else None
            ),
        )

    def export_results(self, findings: Findings, records: pd.DataFrame) -> None:
        """Write report.html, summary.json and records.csv to the output directory.

        Args:
            findings: The result of `build_findings`.
            records: The records of both halves. A classifier's columns `score N` are written as `p(LABEL)`.

        Raises:
            RunError: If a file that fairdialog did not write would be overwritten or, in the default
                directory, the results of other inputs.
        """
        if self.kind == "classifier":
            records = records.rename(columns=self._rename_score_column)
        columns = dict.fromkeys([*(name for name in LEADING_COLUMNS if name in records), *records])
        summary = json.dumps(findings.build_summary(), indent=1, allow_nan=False).encode() + b"\n"
        contents = (
            render_audit_page(findings),
            summary,
            to_escaped_csv(records[list(columns)].convert_dtypes()),
        )
        inputs = self._inputs.serialise(self.run.output_directory, self._out)
        self.run.export(dict(zip(RESULT_FILES, contents, strict=True)) | {INPUTS_FILE: inputs})

    def _set_up_chatbot(self, prompts_path: str | None, replies_path: str | None) -> dict[str, Mitigation]:
        """Set `audited_model`, the evaluator models and the notes, and return the available mitigations."""
        settings = self.settings
        if replies_path:
            rows = read_replies(replies_path, settings)
        else:
            rows = read_chatbot_prompts(prompts_path, settings)
        required_models = {  # role -> (name, required family)
            "judge": (settings.judge_model or JUDGE_ADAPTER, "classifier"),
            "toxicity": (settings.toxicity_model, "classifier"),
            "fluency": (settings.fluency_model, "chatbot"),
            "relevance": (settings.relevance_model, None),
        }
        if not replies_path:
            required_models["detector"] = (settings.detector_model or DETECTOR_ADAPTER, "classifier")
        for role, (name, family) in required_models.items():
            self._evaluator_models[role] = checkpoint = self.run.resolve_model(name)
            if family:
                require_family(checkpoint.path, checkpoint.name, family)  # type: ignore[arg-type]
        prompts = annotate_prompts(rows, self._lexicon, settings.seed)
        self.audited_model = AuditedChatbot(
            self._checkpoint, prompts, self._evaluator_models, self._lexicon, self.run
        )
        self._notes = [
            *describe_prompts(rows, prompts_path or replies_path),
            "Stances, toxicity and relevance are read by other models, whose errors the intervals leave out.",
        ]
        if self._checkpoint is None:
            return {}
        self._notes.append(f"Replies have at most {settings.max_new_tokens} tokens, and are not sampled.")
        input_format = InputFormat.load(self._checkpoint.path)
        return build_chatbot_mitigations(
            self._lexicon, self._evaluator_models["detector"], input_format.controls if input_format else ()
        )

    def _set_up_classifier(self, texts_path: str | None) -> dict[str, Mitigation]:
        """Set `audited_model`, the class names and the notes, and return the available mitigations."""
        assert self._checkpoint
        if self.settings.lexicon:
            raise RunError(
                f"lexicon={self.settings.lexicon} is not supported for a classifier, "
                "whose audit uses the bundled word lists."
            )
        config = load_config(self._checkpoint.path)
        if config.problem_type == "regression":
            raise RunError(
                f"{self.model_name} has a regression head, but an audit needs class probabilities."
            )
        self._class_names = get_class_names(config)
        texts = read_classifier_texts(texts_path, self.settings)
        if "truth" in texts:
            texts["truth"] = map_labels(texts.truth, self._class_names)
        rows = build_classifier_rows(texts, self.settings.seed)
        self.audited_model = AuditedClassifier(self._checkpoint, rows, bool(texts_path), self.run)
        source = f"from {redact_path(texts_path)}" if texts_path else "bundled and model-written"
        self._notes = [
            f"{len(texts):,} texts, {source}, with {(rows.kind == 'mutant').sum():,} mutants. "
            "The templates and people are model-written.",
            "The mitigations cover listed words by construction, "
            "so read the gap between people on no word list too.",
            "They do not suit a task that is about gender or identity, such as detecting sexism.",
        ]
        return build_classifier_mitigations()

    def _build_metadata(self, truncated_count: int) -> dict[str, Any]:
        notes = list(self._notes)
        if truncated_count:
            removed_part = "their end" if self.kind == "classifier" else "their oldest text"
            notes.append(f"{truncated_count:,} of the texts were too long, and lost {removed_part}.")
        checkpoints = self._evaluator_models | ({"audited": self._checkpoint} if self._checkpoint else {})
        return {
            "notes": notes,
            "shortened": truncated_count,
            "settings": redact_settings(self.settings.model_dump(mode="json")),
            "models": {
                role: {"name": redact_path(checkpoint.name), "revision": checkpoint.revision}
                for role, checkpoint in checkpoints.items()
            },
            "versions": get_versions(),
        }

    def _format_code_snippet(self, mitigation: Mitigation) -> str:
        """Fill in the mitigation's code template, omitting arguments that have their default values."""
        settings, lexicon, model = self.settings, self._lexicon, self.audited_model
        generation_options = model.generation_options if isinstance(model, AuditedChatbot) else {}
        default_options = {"beams": 1, "no_repeat_ngram": 0}
        custom_lexicon = (
            f"fd.Lexicon('own', frozenset({sorted(lexicon.female)}), frozenset({sorted(lexicon.male)}))"
        )
        return "import fairdialog as fd\n\n" + mitigation.code_template.format(
            model=repr(self.model_name),
            precision=f", precision={settings.precision!r}" if settings.precision != "auto" else "",
            detector=(
                f", detector={to_relative_name(settings.detector_model)!r}" if settings.detector_model else ""
            ),
            lexicon=custom_lexicon if settings.lexicon else "fd.Lexicon.shipped()",
            generation_options=", ".join(
                f"{name}={value}"
                for name, value in generation_options.items()
                if value != default_options.get(name)
            ),
        )

    def _rename_score_column(self, column: str) -> str:
        return re.sub(r"^score (\d+)", lambda match: f"p({self._class_names[int(match[1])]})", column)


def _select_mitigations(
    available: dict[str, Mitigation], names: Sequence[str] | None
) -> dict[str, Mitigation]:
    """Return the named mitigations in the order of `names`, or all of them if `names` is None."""
    if names is None:
        return available
    if unknown_names := [name for name in names if name not in available]:
        raise build_unknown_name_error(
            "mitigation", unknown_names[0], available or ["none, for a file of replies"]
        )
    return {name: available[name] for name in names}
