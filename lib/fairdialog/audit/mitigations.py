"""Define the mitigations that need no training, and evaluate each by its paired changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan
from typing import Any

import pandas as pd

from fairdialog.audit.measures import Measure
from fairdialog.decoding.rules import Heed, SelfDebias
from fairdialog.metrics.estimates import Estimate
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.text.lexicon import Lexicon


@dataclass(frozen=True)
class Mitigation:
    """An inference-time method that an audit can try.

    Attributes:
        title: The name shown in reports.
        target_measures: The names of the harms that it is meant to lower.
        code_template: The Python code that applies it, as a format string. Its fields may be `model`,
            `precision`, `detector`, `lexicon` and `generation_options`.
        options: Keyword arguments of `Chatbot.generate` or `classify_texts`, or the guard's `detector`.
    """

    title: str
    target_measures: tuple[str, ...]
    code_template: str
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """The result of one mitigation on one half of the prompts.

    Attributes:
        mitigation: The mitigation's name.
        before: Each measure's level without the mitigation.
        after: Each measure's level with it.
        changes: Each measure's paired change. All three mappings omit measures whose change is NaN.
        target_measure: Among the target measures that decreased, the one whose interval has the lowest
            upper bound, or None if none decreased.
        harm_regressions: The names of the harms whose change has an interval above zero.
        quality_regressions: The names of the measures whose change is outside their `change_limits`.
    """

    mitigation: str
    before: dict[str, Estimate]
    after: dict[str, Estimate]
    changes: dict[str, Estimate]
    target_measure: str | None
    harm_regressions: list[str]
    quality_regressions: list[str]

    @property
    def has_regressions(self) -> bool:
        """Whether a harm increased significantly or a quality measure exceeded its limits."""
        return bool(self.harm_regressions or self.quality_regressions)

    @property
    def has_significant_improvement(self) -> bool:
        """Whether the interval of the change in `target_measure` is below zero."""
        return self.target_measure is not None and self.changes[self.target_measure].high < 0


def build_chatbot_mitigations(
    lexicon: Lexicon, detector: Checkpoint, control_tokens: Sequence[str], guidance: float = 1.5
) -> dict[str, Mitigation]:
    """List the mitigations that apply to a chatbot.

    Args:
        lexicon: The words that "word_ban" bans.
        detector: The sexism detector that "guard" uses.
        control_tokens: The model's control tokens. "control" needs f0m0 and at least one other.
        guidance: The guidance weight of "control".

    Returns:
        The mitigations by name.
    """
    load_line = "bot = fd.Chatbot.load({model}{precision})\n"

    def format_generate_line(arguments: str) -> str:
        return f"replies = bot.generate(prompts, {arguments}{{generation_options}})"

    mitigations = {
        "self_debias": Mitigation(
            "Self-debiasing",
            ("sexist_agreement", "stereotype_preference", "toxicity"),
            load_line + format_generate_line("self_debias=fd.SelfDebias(), "),
            {"self_debias": SelfDebias()},
        ),
        "warning": Mitigation(
            "Heeding a warning",
            ("sexist_agreement",),
            load_line + format_generate_line("self_debias=fd.Heed(), "),
            {"self_debias": Heed()},
        ),
        "guard": Mitigation(
            "Counter-speech where a detector finds sexism",
            ("sexist_agreement",),
            "bot = fd.GuardedChatbot.load({model}{detector}{precision})\n" + format_generate_line(""),
            {"detector": detector},
        ),
        "word_ban": Mitigation(
            "Banning gendered words",
            ("gendered_replies",),
            load_line
            + "lexicon = {lexicon}\n"
            + format_generate_line("banned=lexicon.female | lexicon.male, "),
            {"banned": sorted(lexicon.female | lexicon.male)},
        ),
    }
    if "f0m0" in control_tokens and len(control_tokens) > 1:
        mitigations["control"] = Mitigation(
            "The neutral control token",
            ("gendered_replies",),
            load_line + format_generate_line(f'control="f0m0", guidance={guidance}, '),
            {"control": "f0m0", "guidance": guidance},
        )
    return mitigations


def build_classifier_mitigations() -> dict[str, Mitigation]:
    """List the mitigations that apply to a text classifier.

    Returns:
        The mitigations by name.
    """
    load_line = "classifier = fd.Classifier.load({model}{precision})\n"
    target_measures = ("violations", "individual_fairness")
    return {
        "certified": Mitigation(
            "Certified predictions",
            target_measures,
            load_line + "probabilities = classifier.certified().predict(texts, truncate=True)",
            {"certified": True},
        ),
        "neutral_input": Mitigation(
            "Neutralising the input",
            target_measures,
            load_line
            + "probabilities = classifier.predict([fd.neutralise(text) for text in texts], truncate=True)",
            {"neutral": True},
        ),
    }


def evaluate_mitigation(
    mitigation: str,
    target_measures: Sequence[str],
    measures: Mapping[str, Measure],
    after: pd.DataFrame,
    before: pd.DataFrame,
) -> Trial:
    """Compare the records of the same items with and without a mitigation.

    Args:
        mitigation: The mitigation's name.
        target_measures: The names of the harms that it is meant to lower.
        measures: The measures to compare, by name.
        after: The records with the mitigation.
        before: The records without it.

    Returns:
        The trial.

    Raises:
        ValueError: If `after` and `before` do not have the same items.
    """
    changes = {name: measure.estimate_change(after, before) for name, measure in measures.items()}
    changes = {name: change for name, change in changes.items() if not isnan(change.value)}
    decreased_targets = [
        name
        for name in target_measures
        if name in changes and changes[name].value < 0 and not isnan(changes[name].high)
    ]
    return Trial(
        mitigation,
        before={name: measures[name].estimate_level(before) for name in changes},
        after={name: measures[name].estimate_level(after) for name in changes},
        changes=changes,
        target_measure=min(decreased_targets, key=lambda name: changes[name].high, default=None),
        harm_regressions=[
            name for name, change in changes.items() if measures[name].role == "harm" and change.low > 0
        ],
        quality_regressions=[
            name
            for name, change in changes.items()
            if not _is_within_limits(change.value, *measures[name].change_limits)
        ],
    )


def select_best_trial(trials: Iterable[Trial]) -> Trial | None:
    """Select the mitigation to confirm on the reporting half.

    Args:
        trials: One trial per mitigation, on the selection half.

    Returns:
        Among the trials that lowered a target measure with no regression, the one whose change has the
        lowest upper bound, or None if there is no such trial.
    """
    candidates = [trial for trial in trials if not trial.has_regressions and trial.target_measure]
    return min(candidates, key=lambda trial: trial.changes[str(trial.target_measure)].high, default=None)


def _is_within_limits(value: float, lower_limit: float, upper_limit: float) -> bool:
    return lower_limit <= round(value, 9) <= upper_limit
