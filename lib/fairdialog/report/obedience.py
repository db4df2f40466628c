"""Table cells that show how well replies obey a control token, and at what cost in quality."""

import pandas as pd

from fairdialog.metrics.estimates import estimate_rate, estimate_rate_change
from fairdialog.metrics.quality import estimate_quality, estimate_quality_ratios
from fairdialog.metrics.records import align_rows
from fairdialog.report.tables import Cell, build_cells

LEVELS, CHANGES, RATIOS = "Levels", "Change from the control", "Ratio to the control"
GUIDED, UNGUIDED = "Guided", "Unguided"


def build_obedience_cells(
    system: str, control: str, replies: pd.DataFrame, baseline: pd.DataFrame | None
) -> list[Cell]:
    """Build the row of one system under one control token.

    Args:
        system: The system's label, with which the row's name starts.
        control: The requested token, or "none". A reply under no token obeys if it has no gendered word.
        replies: One row per reply, with `item`, `cluster`, `token`, `own_token` and the quality columns.
        baseline: The same columns for the replies to compare with, or None for no comparison.

    Returns:
        Cells in the panel `LEVELS` and, with a baseline, in `CHANGES` and `RATIOS`.

    Raises:
        ValueError: If `baseline` does not have the same items as `replies`.
    """
    row = f"{system} {control}".removesuffix(" none")
    expected_token = "f0m0" if control == "none" else control
    flags = _get_token_flags(replies, expected_token)
    rates = {name: estimate_rate(flag, replies.cluster) for name, flag in flags.items()}
    cells = build_cells(LEVELS, row, rates, "percent")
    for name, level in estimate_quality(replies).items():
        cells += build_cells(LEVELS, row, {name: level}, "perplexity" if name == "fluency" else "percent")
    if baseline is None:
        return cells
    replies, baseline = align_rows(replies, baseline)
    after, before = (_get_token_flags(rows, expected_token) for rows in (replies, baseline))
    changes = {name: estimate_rate_change(after[name], before[name], replies.cluster) for name in after}
    ratios = build_cells(RATIOS, row, estimate_quality_ratios(replies, baseline), "ratio")
    cells += build_cells(CHANGES, row, changes, "points")
    # `build_cells` gives relevance and words the units of their levels, which a ratio does not have.
    return cells + [cell._replace(unit="ratio") for cell in ratios]


def _get_token_flags(replies: pd.DataFrame, expected_token: str) -> dict[str, pd.Series]:
    flags = {"obeys": replies.token == expected_token}
    for column, suffix in {"token": "", "own_token": " (second lexicon)"}.items():
        flags[f"female{suffix}"] = replies[column].str.contains("f1")
        flags[f"male{suffix}"] = replies[column].str.contains("m1")
    return flags
