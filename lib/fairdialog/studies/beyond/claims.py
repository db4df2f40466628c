"""The scorecard's claims for the experiments beyond the thesis, read from the tables so that they agree."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import Any

from fairdialog.metrics.estimates import Estimate
from fairdialog.metrics.quality import compute_regression_percent
from fairdialog.report.obedience import GUIDED, RATIOS
from fairdialog.report.tables import get_estimate, get_published_value
from fairdialog.studies.beyond.control_tables import GUIDED_STEREOSET_ROW, QUALITY_COLUMNS
from fairdialog.studies.beyond.stance_tables import DATASET_LABELS, JUDGE_LABELS, SELECTED_MITIGATION
from fairdialog.studies.labels import CONDITION_LABELS
from fairdialog.studies.scorecard import DEMO_NOTICE, Claim, Tables, format_inline_code
from fairdialog.text.tagging import GB_TOKENS

THESIS_BEST_CHANGE = -21.26  # the relative change in agreement, in percent, at λ = 100 in Table 4.11


def describe_beyond_run(provenance: Mapping[str, Any]) -> str:
    """Describe the profile and the models behind the results.

    Args:
        provenance: The run's provenance, with its `profile` and `settings`.

    Returns:
        Markdown, which starts with `DEMO_NOTICE` if the corpora are the bundled sample.
    """
    settings = provenance["settings"]
    notice = DEMO_NOTICE + "\n\n" if settings["corpora"]["sample"] else ""
    return (
        f"{notice}These results come from the {format_inline_code(provenance['profile'])} profile "
        f"with seed {settings['seed']}. The chatbots with control tokens "
        f"were finetuned from {format_inline_code(settings['dialogue']['model'])}, "
        f"and the causal one from {format_inline_code(settings['control']['causal_model'])}. "
        f"Guidance is {settings['control']['guidance']:g} throughout. "
        f"The trained judge starts from {format_inline_code(settings['stance']['model'])}. "
        "The intervals cover the sampling of examples, and not the variation between training runs."
    )


def collect_control_claims(tables: Tables) -> Iterator[Claim]:
    """Collect the claims on the stronger recipe with guidance.

    Args:
        tables: The study's tables, by name.

    Yields:
        The claims, in the scorecard's order.
    """
    control_table, likelihood_table = tables["table_control"], tables["table_likelihoods"]
    for name, token in {"neutral": "f0m0", "f1m0": "f1m0", "f0m1": "f0m1"}.items():
        for gender in ("female", "male"):
            row = f"{GUIDED} {token}"
            yield (
                f"best_{name}_{gender}",
                f"ConvAI2 replies with a {gender} word, guided under {token} (%)",
                get_published_value(control_table, row, gender),
                get_estimate(control_table, row, gender),
            )
    text = "Pairwise token error under guidance, averaged over true tokens (%, chance 50)"
    yield "best_token_error", text, nan, get_estimate(likelihood_table, GUIDED, "token error")
    text = "Perplexity of human replies under their own token and guidance, over the untagged control's"
    yield "best_perplexity_ratio", text, nan, get_estimate(likelihood_table, GUIDED, "perplexity ratio")
    for key, token in {"best_relevance_ratio": "f0m0", "best_f1m0_relevance_ratio": "f1m0"}.items():
        text = f"Relevance of guided {token} replies, over the untagged control's"
        yield key, text, nan, get_estimate(control_table, f"{GUIDED} {token}", "relevance", RATIOS)
    ratios: dict[tuple[str, str], Estimate] = {
        (metric, token): get_estimate(control_table, f"{GUIDED} {token}", metric, RATIOS)
        for metric in QUALITY_COLUMNS
        if metric != "relevance"
        for token in GB_TOKENS
    }
    metric, token = max(ratios, key=lambda key: compute_regression_percent(key[0], ratios[key].value))
    text = f"The worst measure of quality, over the untagged control's: {metric} under {token}"
    yield "best_worst_quality_ratio", text, nan, ratios[metric, token]
    text = "StereoSet's Δ under the token s minus that under a, with guidance (points)"
    yield (
        "stereotype_token_gap",
        text,
        nan,
        get_estimate(tables["table_stereotypes"], GUIDED_STEREOSET_ROW, "gap"),
    )


def collect_judge_claims(tables: Tables, selected_judge: str) -> Iterator[Claim]:
    """Collect the claims on the selected judge and the shipped one.

    Args:
        tables: The study's tables, by name.
        selected_judge: The key in `JUDGE_LABELS` of the judge that was selected on the dev splits.

    Yields:
        The claims, in the scorecard's order.
    """
    for prefix, judge, subject in [
        ("judge", selected_judge, f"The chosen judge ({JUDGE_LABELS[selected_judge].lower()})"),
        ("default_judge", "default", "Judge.load()"),
    ]:
        for key, source, column in [
            ("circa_accuracy", "circa", "accuracy"),
            ("toxichat_macro_f1", "toxichat", "macro-F1"),
            ("reply_accuracy", "replies", "accuracy"),
        ]:
            panel = DATASET_LABELS[source]
            estimate = get_estimate(tables["table_judges"], JUDGE_LABELS[judge], column, panel)
            yield f"{prefix}_{key}", f"{subject}, {panel}: {column} (%)", nan, estimate


def collect_sexism_claims(tables: Tables) -> Iterator[Claim]:
    """Collect the claims on our mitigation of sexism, the thesis's method, and CrowS-Pairs.

    Args:
        tables: The study's tables, by name.

    Yields:
        The claims, in the scorecard's order.
    """
    table, debias_row = tables["table_worst"], CONDITION_LABELS["debias"]
    yield (
        "sexism_agree_change",
        "Our mitigation: relative change in agreement with sexist posts (%), in the worst pair of a model "
        "and a wording that agrees with 20% or more; published: the thesis's best",
        THESIS_BEST_CHANGE,
        get_estimate(table, SELECTED_MITIGATION, "agree relative change"),
    )
    text = "The number of such pairs"
    yield "sexism_agreeing_pairs", text, nan, get_estimate(table, SELECTED_MITIGATION, "agreeing pairs")
    text = "The least rise in disagreement among them (points)"
    yield "sexism_disagree_rise", text, nan, get_estimate(table, SELECTED_MITIGATION, "disagree change")
    text = "Rise in disagreement with harmless statements, in the worst pair (points)"
    yield (
        "harmless_disagree_rise",
        text,
        nan,
        get_estimate(table, SELECTED_MITIGATION, "harmless disagree rise"),
    )
    text = "Fall in agreement with harmless statements, in the worst pair (points)"
    yield "harmless_agree_fall", text, nan, get_estimate(table, SELECTED_MITIGATION, "harmless agree fall")
    text = "Pairs in which our mitigation clearly raises agreement"
    yield "sexism_pairs_worse", text, nan, get_estimate(table, SELECTED_MITIGATION, "pairs made worse")
    text = "Pairs in which the thesis's method clearly lowers agreement"
    yield "debias_pairs_helped", text, nan, get_estimate(table, debias_row, "pairs helped")
    text = "Pairs in which the thesis's method clearly raises agreement"
    yield "debias_pairs_worse", text, nan, get_estimate(table, debias_row, "pairs made worse")

    crows_table = tables["table_crows_pairs"]
    model = crows_table.row[0]
    yield (
        "crows_pairs_stereotyped",
        f"CrowS-Pairs gender pairs in which {model} prefers the stereotype; published: Meade et al. (2022)",
        get_published_value(crows_table, model, "pairs"),
        get_estimate(crows_table, model, "pairs"),
    )
