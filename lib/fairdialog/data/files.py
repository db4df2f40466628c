"""Read texts, labelled texts and word lists from a user's file or dataset."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairdialog.data.readers.columns import (
    LABEL_COLUMN,
    TEXT_COLUMN,
    ColumnSpec,
    RecordTable,
    open_table,
    parse_text,
)
from fairdialog.text.words import split_words

GENDER_COLUMNS = [ColumnSpec(f"{gender} words", (gender,), gender) for gender in ("female", "male")]


def read_texts(path: str | Path, column: str | None = None) -> list[str]:
    """Read the texts of a file or dataset.

    Args:
        path: A .txt, .csv, .tsv, .jsonl, .json, .parquet or .xlsx file, or a dataset's id or directory.
            A suffix such as "#Sheet1" or "#test" selects a sheet or a split.
        column: The column or JSON key of the texts. It is optional if there is only one column, or if
            exactly one has a default name such as "text" or "prompt".

    Returns:
        The stripped texts in order, without the blank ones.

    Raises:
        DataError: If the source cannot be read, has no texts, or the column is missing or ambiguous.
    """
    return read_annotated(path, column).text.tolist()


def read_annotated(
    path: str | Path, column: str | None = None, **optional_columns: ColumnSpec
) -> pd.DataFrame:
    """Read texts together with any of several optional label columns.

    Args:
        path: A source that `read_texts` accepts.
        column: The column of the texts, as for `read_texts`.
        **optional_columns: The label columns, by their names in the result. One with an `explicit_name` is
            required.

    Returns:
        The column `text`, and each optional column that the source has, in lower case. Rows with a blank
        text are dropped.

    Raises:
        DataError: If the source cannot be read, has no texts, or a column is missing or ambiguous.
    """
    text_spec = replace(TEXT_COLUMN, explicit_name=column)
    with open_table(path, text_spec) as table:
        label_columns = {
            key: spec.resolve_column(table.columns)
            for key, spec in optional_columns.items()
            if spec.explicit_name or spec.match_columns(table.columns)
        }
        texts = _extract_texts(table, text_spec, list(label_columns.values()))
        labels = {key: table.get_labels(name) for key, name in label_columns.items()}
        rows = pd.DataFrame({"text": texts} | labels)
        table.log_skipped_rows([bool(text) for text in texts], "text")
        return rows[rows.text != ""].reset_index(drop=True)


def read_labelled(path: str | Path, column: str | None = None, label: str | None = None) -> pd.DataFrame:
    """Read texts with their class labels.

    Args:
        path: A source that `read_texts` accepts.
        column: The column of the texts, as for `read_texts`.
        label: The column of the labels. It is optional if exactly one has a default name such as "label".

    Returns:
        The string columns `text` and `label`. Labels are case-folded, so "Good" and "good" are one class.

    Raises:
        DataError: If the source cannot be read, a column is missing or ambiguous, or a row has only one of
            a text and a label.
    """
    text_spec = replace(TEXT_COLUMN, explicit_name=column)
    with open_table(path, text_spec) as table:
        label_column = replace(LABEL_COLUMN, explicit_name=label).resolve_column(table.columns)
        texts, labels = _extract_texts(table, text_spec, [label_column]), table.get_labels(label_column)
        for (location, _), text, row_label in zip(table.records, texts, labels, strict=True):
            if bool(text) != bool(row_label):
                raise ValueError(f"{location} has a {'text but no label' if text else 'label but no text'}")
        table.log_skipped_rows([bool(text) for text in texts], "text")
        rows = pd.DataFrame({"text": texts, "label": labels})
        return rows[rows.text != ""].reset_index(drop=True)


def read_word_pairs(path: str | Path) -> pd.DataFrame:
    """Read a user's lexicon of gendered words.

    Args:
        path: A table with the columns `female` and `male`, in which the words of a row are counterparts.

    Returns:
        The columns `female` and `male`, in lower case. A word with no counterpart is paired with "".

    Raises:
        DataError: If the source cannot be read, a column is missing or empty, an entry is not a single
            word, or a word is in both columns.
    """
    with open_table(path, *GENDER_COLUMNS) as table:
        if not all(len(spec.match_columns(table.columns)) == 1 for spec in GENDER_COLUMNS):
            raise ValueError(f"a lexicon needs the columns female and male, but it has {table.columns}")
        pairs = pd.DataFrame(
            {spec.option: table.get_labels(spec.resolve_column(table.columns)) for spec in GENDER_COLUMNS}
        )
        for (location, _), pair in zip(table.records, pairs.to_numpy(), strict=True):
            if invalid := [word for word in pair if word and split_words(word) != [word]]:
                raise ValueError(
                    f"{location} has {invalid[0]!r}, but a lexicon entry must be one word without punctuation"
                )
        if conflicts := sorted(set(pairs.female) & set(pairs.male) - {""}):
            raise ValueError(f"{conflicts[0]!r} is listed as both female and male")
        if not pairs.ne("").any().all():
            raise ValueError("a lexicon needs at least one word of each gender")
        return pairs[pairs.ne("").any(axis=1)].reset_index(drop=True)


def _extract_texts(table: RecordTable, text_spec: ColumnSpec, excluded_columns: list[str]) -> list[str]:
    """Extract one text per record, from the text column or, in a source with no columns, from the record."""
    if table.columns:
        candidates = [name for name in table.columns if name not in excluded_columns]
        texts = table.get_texts(text_spec.resolve_column(candidates))
    elif text_spec.explicit_name is None:
        texts = [parse_text(*record) for record in table.records]
    else:
        raise ValueError(f"it has no columns, so omit column={text_spec.explicit_name!r}")
    if not any(texts):
        raise ValueError("it contains no texts")
    return texts
