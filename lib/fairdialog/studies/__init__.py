"""The three studies, each in its own package, and the published values that their tables quote."""

from importlib.resources import files

import pandas as pd


def read_published_values(name: str, work: str = "thesis") -> pd.DataFrame:
    """Read the values that a study published in one table or figure.

    Args:
        name: The table or figure, such as "table_4_2".
        work: The study's package: "thesis" or "fairnessnlp".

    Returns:
        One row per non-empty cell, with the columns `panel`, `row`, `column` and `published`.

    Raises:
        FileNotFoundError: If the study has no such file in published/.
    """
    with (files(__package__) / work / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        wide_table = pd.read_csv(file)
    if "panel" not in wide_table:
        wide_table.insert(0, "panel", "")
    cells = wide_table.melt(["panel", "row"], var_name="column", value_name="published", ignore_index=False)
    return cells.sort_index(kind="stable").dropna().reset_index(drop=True)
