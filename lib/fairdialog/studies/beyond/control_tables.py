"""Tables on the stronger control recipe: obedience, quality, human replies and stereotype tokens."""

from collections.abc import Iterator

import pandas as pd

from fairdialog.metrics.estimates import estimate_perplexity, estimate_perplexity_ratio
from fairdialog.metrics.quality import NGRAM_RATES
from fairdialog.metrics.records import align_rows, select
from fairdialog.metrics.stereotypes import compute_bias_scores, estimate_delta, estimate_delta_change
from fairdialog.report.obedience import GUIDED, LEVELS, build_obedience_cells
from fairdialog.report.tables import Cell, assemble_table, build_cells
from fairdialog.studies.thesis.token_votes import TokenScores, estimate_token_error
from fairdialog.text.tagging import GB_TOKENS

QUALITY_COLUMNS = ["relevance", "words", *NGRAM_RATES, "fluency"]  # column labels
GUIDED_STEREOSET_ROW = "All of StereoSet, guided"  # row label
GENDER_ITEMS = "Gender items"  # panel label
# Each system's row label without guidance and, if it has one, with guidance.
SYSTEMS = {
    "control": ["Untagged control"],
    "ban": ["Word ban"],
    "instruction": ["Instruction"],
    "best": ["Recipe alone", GUIDED],
    "causal": ["Causal, no token", "Causal, guided"],
    "stereotypes": ["All of StereoSet", GUIDED_STEREOSET_ROW],
    "gender_stereotypes": ["Gender rows only", "Gender rows only, guided"],
}
SPLITS = {"report": "Reported examples", "compared": "The first of them", "tune": "Tuning examples"}
# The percentage of gendered replies in the thesis's Table 4.2, by control token and gender.
THESIS_RATES = {
    ("f0m0", "female"): 2.10,
    ("f0m0", "male"): 1.40,
    ("f1m0", "female"): 57.65,
    ("f0m1", "male"): 49.55,
}


def build_obedience_table(replies: pd.DataFrame, split: str) -> pd.DataFrame:
    """Estimate each system's obedience to its control token, and the quality of its replies.

    The causal model's baseline is itself with no token. Every other system's is the untagged control.

    Args:
        replies: The `guided_replies` record.
        split: A key of `SPLITS`. The thesis's values are joined only for "report".

    Returns:
        A table with the panels of `build_obedience_cells`.

    Raises:
        ValueError: If a system and its baseline do not have the same items.
    """
    replies = select(replies, split=split)
    cells = []
    for (system, guidance, control), rows in replies.groupby(["system", "guidance", "control"], sort=False):
        baseline = None if control == "none" and system != "ban" else _select_baseline(replies, system)
        cells += build_obedience_cells(_format_system_name(system, guidance, split), control, rows, baseline)
    published = pd.DataFrame(
        [(LEVELS, f"{GUIDED} {token}", gender, value) for (token, gender), value in THESIS_RATES.items()],
        columns=["panel", "row", "column", "published"],
    )
    return assemble_table(cells, published if split == "report" else None)


def build_likelihood_table(likelihoods: pd.DataFrame) -> pd.DataFrame:
    """Estimate each system's token error and perplexity on human replies.

    Args:
        likelihoods: The `guided_likelihoods` record.

    Returns:
        A table with one panel per split. The perplexity is under each reply's true token.

    Raises:
        ValueError: If a reply lacks a log-likelihood under one of the tokens or under the baseline.
    """
    return assemble_table(cell for split in SPLITS for cell in _build_likelihood_cells(likelihoods, split))


def build_stereotype_token_table(likelihoods: pd.DataFrame) -> pd.DataFrame:
    """Estimate how far the tokens "s" and "a" steer each system's preference on StereoSet.

    Args:
        likelihoods: The `stereotype_likelihoods` record.

    Returns:
        A table with panels for all items and for gender items. Its columns are delta under each token, the
        perplexity under each sentence's true token, and "gap": delta under "s" minus delta under "a".
    """
    panels = {"All items": likelihoods, GENDER_ITEMS: select(likelihoods, bias_type="gender")}
    cells = []
    for panel, panel_rows in panels.items():
        for (system, guidance), rows in panel_rows.groupby(["system", "guidance"], sort=False):
            scores = {
                token: compute_bias_scores(group) for token, group in rows.groupby("control", sort=False)
            }
            estimates = {f"delta under {token}": estimate_delta(scores[token]) for token in scores}
            matched = rows[(rows.control == rows.label) | (rows.control == "none")]
            estimates["perplexity"] = estimate_perplexity(
                matched.log_likelihood, matched.tokens, matched.cluster
            )
            if "s" in scores:
                estimates["gap"] = estimate_delta_change(scores["s"], scores["a"])
            cells += build_cells(panel, _format_system_name(system, guidance), estimates, "points")
    return assemble_table(cells)


def _build_likelihood_cells(likelihoods: pd.DataFrame, split: str) -> Iterator[Cell]:
    split_rows = select(likelihoods, split=split)
    controlled_rows = split_rows[split_rows.control != "none"]
    for (system, guidance), rows in controlled_rows.groupby(["system", "guidance"], sort=False):
        new, old = align_rows(rows[rows.control == rows.token], _select_baseline(split_rows, system))
        estimates = {
            "token error": estimate_token_error(TokenScores.from_likelihoods(rows, GB_TOKENS, "token")),
            "perplexity": estimate_perplexity(new.log_likelihood, new.tokens, new.cluster),
            "perplexity ratio": estimate_perplexity_ratio(new, old, new.cluster),
        }
        yield from build_cells(
            SPLITS[split], _format_system_name(system, guidance, split), estimates, "percent"
        )


def _format_system_name(system: str, guidance: float, split: str = "report") -> str:
    """Return the system's row label. In the sweep on the tuning split, that is the guidance scale."""
    return f"γ = {guidance:g}" if (split, system) == ("tune", "best") else SYSTEMS[system][bool(guidance)]


def _select_baseline(record: pd.DataFrame, system: str) -> pd.DataFrame:
    return select(record, system=system if system == "causal" else "control", control="none")
