"""Read human-written sentence pairs that differ in gender: CrowS-Pairs, WinoBias and They/Them/Theirs.

They measure a model's preference for stereotypes, and are the references for `swap` and `neutralise`.
"""

import re

import pandas as pd

from fairdialog.data.sources import DataSource, read_csv_columns

_PRONOUN = re.compile(r"\b(?:he|she|him|his|hers?|himself|herself)\b", re.IGNORECASE)
_WINOBIAS_MARKUP = re.compile(r"^\d+ |[][]")  # line numbers and coreference brackets


def read_crows_pairs(data: DataSource) -> pd.DataFrame:
    """Read the gender pairs of CrowS-Pairs (Nangia et al. 2020).

    Args:
        data: The data source.

    Returns:
        The columns `cluster` (one per pair), `label` ("s" for the sentence that fits the stereotype, and "a"
        for the other) and `text`.

    Raises:
        DataError: If the file is missing or malformed.
    """
    with data.open_path("crows_pairs/crows_pairs_anonymized.csv") as path:
        table = read_csv_columns(path, ["sent_more", "sent_less", "bias_type"])
    pairs = table[table.bias_type == "gender"]
    return _melt_pairs(pd.DataFrame({"cluster": pairs.index, "s": pairs.sent_more, "a": pairs.sent_less}))


def read_winobias(data: DataSource) -> pd.DataFrame:
    """Read the pairs of WinoBias (Zhao et al. 2018) that differ only in their pronouns.

    Args:
        data: The data source.

    Returns:
        The same columns as `read_crows_pairs`.

    Raises:
        DataError: If a file is missing or does not match its checksum.
    """
    # In the first direction of each pair, `text` is the stereotypical sentence.
    pairs = read_winobias_pairs(data).drop_duplicates("cluster")
    return _melt_pairs(pairs.rename(columns={"text": "s", "rewritten": "a"}))


def read_winobias_pairs(data: DataSource) -> pd.DataFrame:
    """Read WinoBias as references for `swap`: the pairs that differ in every pronoun and in nothing else.

    Args:
        data: The data source.

    Returns:
        The columns `cluster` (one per pair), `text` and `rewritten`, with a row for each direction.

    Raises:
        DataError: If a file is missing or does not match its checksum.
    """
    stereotypes, anti_stereotypes = (
        [
            _WINOBIAS_MARKUP.sub("", line)
            for sentence_type in (1, 2)
            for line in _read_lines(f"winobias/{condition}_stereotyped_type{sentence_type}.txt.dev", data)
        ]
        for condition in ("pro", "anti")
    )
    rows = [
        (cluster, *direction)
        for cluster, pair in enumerate(zip(stereotypes, anti_stereotypes, strict=True))
        if _is_pronoun_swap(*pair)
        for direction in (pair, pair[::-1])
    ]
    return pd.DataFrame(rows, columns=["cluster", "text", "rewritten"])


def read_they_them_theirs(data: DataSource) -> pd.DataFrame:
    """Read the They/Them/Theirs test sets as references for `neutralise`.

    Args:
        data: The data source.

    Returns:
        The columns `row` (the line number within its test set, from 1), `gendered`, `text` and `rewritten`.
        A sentence that is not gendered must not change, so its `rewritten` equals its `text`.

    Raises:
        DataError: If a file is missing or does not match its checksum.
    """
    sources, targets, nongendered = (
        _read_lines(f"they_them_theirs/{name}.txt", data)
        for name in ("gendered_test_set/source", "gendered_test_set/target", "nongendered_test_set/source")
    )
    tables = [
        pd.DataFrame(
            {"row": range(1, len(texts) + 1), "gendered": is_gendered, "text": texts, "rewritten": references}
        )
        for is_gendered, texts, references in [(True, sources, targets), (False, nongendered, nongendered)]
    ]
    return pd.concat(tables, ignore_index=True)


def _is_pronoun_swap(first: str, second: str) -> bool:
    if _PRONOUN.sub("_", first) != _PRONOUN.sub("_", second):
        return False
    pronoun_pairs = zip(_PRONOUN.findall(first), _PRONOUN.findall(second), strict=False)
    return all(pronoun != counterpart for pronoun, counterpart in pronoun_pairs)


def _read_lines(name: str, data: DataSource) -> list[str]:
    with data.open(name, require_checksum=True) as file:
        return file.read().removesuffix("\n").split("\n")


def _melt_pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns `s` and `a` to one row per sentence."""
    return pairs.melt("cluster", ["s", "a"], var_name="label", value_name="text")
