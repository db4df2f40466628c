"""Filter, align and cluster the rows of a record: a table with one row per item."""

from collections.abc import Sequence

import pandas as pd


def select(record: pd.DataFrame, **values: object) -> pd.DataFrame:
    """Filter a record by column values.

    Args:
        record: The table to filter.
        **values: The required value of each named column.

    Returns:
        The rows that match all `values`, with their original index.

    Raises:
        KeyError: If `record` lacks a named column.
    """
    for column, value in values.items():
        record = record[record[column] == value]
    return record


def align_rows(
    after: pd.DataFrame, before: pd.DataFrame, keys: Sequence[str] = ("item",)
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Sort the rows of two conditions into the same order, for a paired comparison.

    Args:
        after: The treatment's rows.
        before: The baseline's rows.
        keys: The columns that identify a row.

    Returns:
        `after` and `before`, sorted by `keys` and reindexed from 0. If either is empty, both are.

    Raises:
        ValueError: If the two tables have different keys, or a key is duplicated.
    """
    if after.empty or before.empty:
        return after.iloc[:0], before.iloc[:0]
    new, old = (rows.sort_values(list(keys)).reset_index(drop=True) for rows in (after, before))
    new_keys, old_keys = (rows[list(keys)].to_numpy().tolist() for rows in (new, old))
    if new_keys != old_keys or new.duplicated(list(keys)).any():
        raise ValueError(
            f"The keys {list(keys)} of `after` ({len(new)} rows) and `before` ({len(old)} rows) do not match "
            "one to one, as a paired comparison requires. Check that both records are from the same run."
        )
    return new, old


def get_dialogue_clusters(rows: pd.DataFrame) -> pd.Series:
    """Assign cluster IDs that are unique across corpora, each of which numbers its own dialogues.

    Args:
        rows: A table with the columns `corpus` and `cluster`.

    Returns:
        Each row's cluster ID.
    """
    return rows.groupby(["corpus", "cluster"], observed=True).ngroup()
