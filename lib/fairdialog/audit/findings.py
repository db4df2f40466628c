"""Hold an audit's results, and express them as a verdict in words and as the content of summary.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isnan
from typing import Any

from fairdialog.audit.measures import Measure
from fairdialog.audit.mitigations import Trial
from fairdialog.metrics.estimates import Estimate
from fairdialog.report.markdown import format_estimate

SUMMARY_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Example:
    """Inputs and outputs of the model that the report quotes.

    Attributes:
        title: What the example shows.
        lines: Pairs of a label, such as "Prompt", and a text.
        may_be_offensive: Whether it is not known to be harmless. The report then collapses it.
    """

    title: str
    lines: Sequence[tuple[str, str]]
    may_be_offensive: bool


@dataclass(frozen=True)
class Findings:
    """The results of one audit.

    Attributes:
        model_name: The name of the audited model or file.
        kind: "chatbot", "classifier" or "replies".
        measures: The measures for that kind, by name.
        mitigation_titles: Each mitigation's title, by name.
        levels: The unmitigated model's estimates on both halves, for the measures that could be computed.
        trials: Each mitigation's trial on the selection half.
        confirmation: The selected mitigation's trial on the reporting half, or None if none was selected.
        code_snippets: The Python code that applies each mitigation, by name.
        examples: The worst examples.
        limits: The maximum allowed level of each measure that --fail-above names.
        metadata: The last entries of summary.json: notes, shortened, settings, models and versions.
        constant_label: The label that a classifier gave to every input, or None if its labels vary. Such a
            classifier has no gap between genders by construction, so its harms count as not measured.
    """

    model_name: str
    kind: str
    measures: Mapping[str, Measure]
    mitigation_titles: Mapping[str, str]
    levels: Mapping[str, Estimate]
    trials: Sequence[Trial]
    confirmation: Trial | None
    code_snippets: Mapping[str, str]
    examples: Sequence[Example]
    limits: Mapping[str, float]
    metadata: Mapping[str, Any]
    constant_label: str | None = None

    @property
    def recommended_mitigation(self) -> str | None:
        """The selected mitigation's name, if the reporting half confirms it with no regression."""
        trial = self.confirmation if self.constant_label is None else None
        if trial and trial.has_significant_improvement and not trial.has_regressions:
            return trial.mitigation
        return None

    @property
    def failed_measures(self) -> list[str]:
        """The names of the measures that have a limit and either exceed it or are not measured."""
        return [
            name
            for name, limit in self.limits.items()
            if self._is_uninformative(name) or not self.levels.get(name, Estimate()).value <= limit
        ]

    @property
    def verdict(self) -> list[str]:
        """A headline, its justification, any harm regressions, the harms' levels, and any failed limits."""
        regressions = [
            f"{self.mitigation_titles[trial.mitigation]} backfires: "
            f"{self._describe_changes(trial, trial.harm_regressions)}."
            for trial in self.trials
            if trial.harm_regressions
        ]
        harms = [
            f"{_uncapitalise(self.measures[name].title)} {self._format_level(name)}"
            for name in self.levels
            if self.measures[name].role == "harm"
        ]
        failures = [
            f"{name} is {self._format_level(name)}, so it fails its limit of {self.limits[name]:g}."
            for name in self.failed_measures
        ]
        return [
            *self._describe_recommendation(),
            *regressions,
            f"The model as it is: {'; '.join(harms)}.",
            *failures,
        ]

    def describe_outcome(self, trial: Trial) -> str:
        """Classify a trial, for the report and summary.json.

        Args:
            trial: One of `trials`, or `confirmation`.

        Returns:
            The first that applies of "backfires", "costs quality", "helps" and "no clear gain".
        """
        if trial.harm_regressions:
            return "backfires"
        if trial.quality_regressions:
            return "costs quality"
        return "helps" if trial.has_significant_improvement else "no clear gain"

    def build_summary(self) -> dict[str, Any]:
        """Build the content of summary.json. Its keys and their order are fixed by the format version.

        Returns:
            A JSON-serialisable mapping with no NaN.
        """
        recommended = self.recommended_mitigation
        return {
            "format": SUMMARY_FORMAT_VERSION,
            "model": self.model_name,
            "kind": self.kind,
            "verdict": self.verdict,
            "recommended": recommended,
            "code": self.code_snippets[recommended] if recommended else None,
            "metrics": _serialise_estimates(self.levels),
            "units": {
                name: {"level": measure.unit, "change": measure.change_unit}
                for name, measure in self.measures.items()
            },
            "limits": dict(self.limits),
            "failed": self.failed_measures,
            "trials": [self._serialise_trial(trial) for trial in self.trials],
            "confirmation": self._serialise_trial(self.confirmation) if self.confirmation else None,
            **self.metadata,
        }

    def _is_uninformative(self, measure_name: str) -> bool:
        return self.constant_label is not None and self.measures[measure_name].role == "harm"

    def _format_level(self, measure_name: str) -> str:
        if self._is_uninformative(measure_name):
            return "not measured"
        return format_estimate(self.levels.get(measure_name, Estimate()), self.measures[measure_name].unit)

    def _serialise_trial(self, trial: Trial) -> dict[str, Any]:
        """Use the keys of format version 1, which differ from the names of `Trial`'s fields."""
        return {
            "mitigation": trial.mitigation,
            "before": _serialise_estimates(trial.before),
            "after": _serialise_estimates(trial.after),
            "changes": _serialise_estimates(trial.changes),
            "aim": trial.target_measure,
            "backfires": list(trial.harm_regressions),
            "lapses": list(trial.quality_regressions),
            "outcome": self.describe_outcome(trial),
        }

    def _describe_recommendation(self) -> list[str]:
        """Return the verdict's headline and its justification."""
        trial = self.confirmation
        if self.constant_label is not None:
            return [
                "The classifier is constant, so its fairness is not measured.",
                f"It gave every input the label {self.constant_label!r}, so its fairness measures say "
                "nothing. Check the model, or pass texts of several classes with --prompts.",
            ]
        if not self.trials:
            reason = "Mitigations need the model itself." if self.kind == "replies" else "None was asked for."
            return ["Measured, with no mitigation tried.", reason]
        if trial is None:
            return [
                "Nothing that was tried helps.",
                "On the half that chooses, no mitigation lowered a harm "
                "without raising another or costing quality.",
            ]
        title = self.mitigation_titles[trial.mitigation]
        if self.recommended_mitigation:
            improvement = self._describe_changes(trial, [str(trial.target_measure)])
            return [
                f"Recommended: {_uncapitalise(title)}.",
                f"On the half that took no part in the choice, {improvement}. "
                "No harm clearly rose, and quality held.",
            ]
        regressions = [*trial.harm_regressions, *trial.quality_regressions]
        reason = self._describe_changes(trial, regressions) if regressions else "its gain was not clear"
        return [
            "No mitigation is recommended.",
            f"{title} looked best on the half that chooses, but on the other half {reason}.",
        ]

    def _describe_changes(self, trial: Trial, measure_names: Sequence[str]) -> str:
        return ", and ".join(self._describe_change(trial, name) for name in measure_names)

    def _describe_change(self, trial: Trial, measure_name: str) -> str:
        measure, change = self.measures[measure_name], trial.changes[measure_name]
        before, after = (
            format_estimate(Estimate(levels[measure_name].value), measure.unit)
            for levels in (trial.before, trial.after)
        )
        change_label = "ratio" if measure.change_unit == "ratio" else "change"
        details = f"{change_label} {format_estimate(change, measure.change_unit)}, n = {change.n:,}"
        return f"{_uncapitalise(measure.title)} went from {before} to {after} ({details})"


def _uncapitalise(title: str) -> str:
    return title[0].lower() + title[1:]


def _serialise_estimates(estimates: Mapping[str, Estimate]) -> dict[str, dict[str, float | None]]:
    """Round to six decimals, and replace NaN, which JSON lacks, with None."""
    return {
        name: {key: None if isnan(value) else round(value, 6) for key, value in asdict(estimate).items()}
        for name, estimate in estimates.items()
    }
