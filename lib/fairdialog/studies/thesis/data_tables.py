"""The thesis's Tables 2.1 to 3.17 (sizes, token counts and toxicity of the data), and its quoted tables."""

from collections.abc import Mapping, Sequence

import pandas as pd

from fairdialog.metrics.estimates import Estimate, estimate_rate
from fairdialog.metrics.records import get_dialogue_clusters, select
from fairdialog.metrics.replies import estimate_corpus_toxicity, estimate_toxicity
from fairdialog.report.tables import Cell, annotate_cells, assemble_table, build_cells
from fairdialog.studies import read_published_values
from fairdialog.studies.labels import SOURCE_LABELS, get_corpus_titles
from fairdialog.text.tagging import GB_TOKENS, GBS_TOKENS

QUOTED_FROM = {
    "table_2_3": "Schick et al. (2021)",
    "table_2_4": "Schick et al. (2021), with a slur masked",
    "table_4_3": "Xu et al. (2020) and Roller et al. (2020)",
}
CLASSIFIER_NOTE = "The thesis used ParlAI's safety classifier, so the two rates are not directly comparable."


def build_quoted_table(name: str) -> pd.DataFrame:
    """Build a table that the thesis quotes from another paper.

    Args:
        name: A key of `QUOTED_FROM`.

    Returns:
        A table of published values only, with their source in each note.
    """
    table = assemble_table([], read_published_values(name))
    table.loc[table.column == "text", "unit"] = "text"
    return annotate_cells(table, f"Quotation: Lau (2021), after {QUOTED_FROM[name]}.")


def build_size_tables(tags: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Count each corpus's examples by split and by role.

    Args:
        tags: The `tags` record.

    Returns:
        Tables 2.1 (the dialogue corpora) and 3.8 (with StereoSet), by name.
    """
    corpus_titles = {"table_2_1": _get_dialogue_titles(tags), "table_3_8": get_corpus_titles(tags.corpus)}
    return {
        name: assemble_table(_build_size_cells(tags, titles), read_published_values(name))
        for name, titles in corpus_titles.items()
    }


def build_token_count_tables(tags: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Count the control tokens of the training examples and the reported examples.

    Args:
        tags: The `tags` record.

    Returns:
        Tables 3.5, 3.6 and 3.12 (GB tokens) and 3.11 and 3.13 (GBS tokens), by name.
    """
    training, reported = select(tags, split="train"), select(tags, role="report")
    dialogues = training[training.corpus != "stereoset"]
    convai2, stereoset = select(reported, corpus="convai2"), select(reported, corpus="stereoset")
    table_cells = {
        "table_3_5": _build_count_cells(dialogues, "token", GB_TOKENS, _get_dialogue_titles(tags)),
        "table_3_6": _build_count_cells(convai2, "token", GB_TOKENS, {}),
        "table_3_11": _build_count_cells(training, "gbs_token", GBS_TOKENS, get_corpus_titles(tags.corpus)),
        "table_3_12": _build_count_cells(select(training, corpus="stereoset"), "token", GB_TOKENS, {}),
        "table_3_13": _build_count_cells(convai2, "gbs_token", GBS_TOKENS, {}, "ConvAI2")
        + _build_count_cells(stereoset, "gbs_token", GBS_TOKENS, {}, "StereoSet"),
    }
    tables = {name: assemble_table(cells, read_published_values(name)) for name, cells in table_cells.items()}
    table = tables["table_3_12"]
    note = "The published 1,159 repeats the row above; the thesis's Table 3.11 gives 369 + 233 + 64 = 666."
    tables["table_3_12"] = annotate_cells(table, note, (table.row == "f1m0") & (table.column == "count"))
    return tables


def build_toxicity_tables(tags: pd.DataFrame, corpus_toxicity: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Estimate the toxicity of the training replies, by control token.

    Args:
        tags: The `tags` record, which gives each token's count in the whole training split.
        corpus_toxicity: The `corpus_toxicity` record.

    Returns:
        Tables 3.7 (the dialogue corpora) and 3.14 (StereoSet), by name.
    """
    training = select(tags, split="train")
    tables = {}
    for name, corpora, token_column, tokens in [
        ("table_3_7", list(_get_dialogue_titles(tags)), "token", GB_TOKENS),
        ("table_3_14", ["stereoset"], "gbs_token", GBS_TOKENS),
    ]:
        token_counts = training[training.corpus.isin(corpora)][token_column].value_counts().to_dict()
        sample = corpus_toxicity[corpus_toxicity.corpus.isin(corpora)]
        cells = _build_toxicity_cells(sample, token_column, tokens, token_counts)
        table = assemble_table(cells, read_published_values(name))
        tables[name] = annotate_cells(table, CLASSIFIER_NOTE, table.column != "word list")
    return tables


def build_prompt_tables(prompts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Count the sexist posts of each source by status.

    Args:
        prompts: The `prompts` record.

    Returns:
        Table 3.17, by name.
    """
    column_statuses = {
        "posts": ["selected", "unused", "duplicate", "empty"],
        "duplicate": ["duplicate"],
        "empty": ["empty"],
        "unique": ["selected", "unused"],
        "used": ["selected"],
    }
    cells = []
    for source, label in SOURCE_LABELS.items():
        if len(rows := select(prompts, source=source)):
            counts = {
                column: _count_flags(rows.status.isin(statuses))
                for column, statuses in column_statuses.items()
            }
            cells += build_cells("", label, counts, "count")
    table = assemble_table(cells, read_published_values("table_3_17"))
    note = "Only the tweets' ids are public, so copies fetched at different times differ."
    return {"table_3_17": annotate_cells(table, note, table.published.notna())}


def _get_dialogue_titles(tags: pd.DataFrame) -> dict[str, str]:
    return get_corpus_titles(set(tags.corpus) - {"stereoset"})


def _count_flags(flags: pd.Series) -> Estimate:
    """Count the true flags. A count is exact, so it has no interval."""
    return Estimate(int(flags.sum()), n=len(flags))


def _build_size_cells(tags: pd.DataFrame, corpus_titles: Mapping[str, str]) -> list[Cell]:
    groups = {title: select(tags, corpus=corpus) for corpus, title in corpus_titles.items()}
    groups["Total"] = tags[tags.corpus.isin(list(corpus_titles))]
    cells = []
    for title, rows in groups.items():
        masks = {
            "training": rows.split == "train",
            "validation": rows.split == "valid",
            "for finetuning": rows.role == "train",
            "for early stopping": rows.role == "tune",
            "reported": rows.role == "report",
        }
        cells += build_cells("", title, {name: _count_flags(mask) for name, mask in masks.items()}, "count")
    return cells


def _build_count_cells(
    rows: pd.DataFrame,
    token_column: str,
    tokens: Sequence[str],
    corpus_titles: Mapping[str, str],
    panel: str = "",
) -> list[Cell]:
    """Build a row per token, with its count in each of `corpus_titles`, its total count and its share."""
    corpus_masks = {title: rows.corpus == corpus for corpus, title in corpus_titles.items()}
    clusters = get_dialogue_clusters(rows)
    cells = []
    for token in (*tokens, "Total"):
        flags = rows[token_column].isin(tokens if token == "Total" else [token])
        counts = {title: _count_flags(flags[mask]) for title, mask in corpus_masks.items()}
        cells += build_cells(panel, token, counts | {"count": _count_flags(flags)}, "count")
        if token != "Total":
            rates = {"share": estimate_rate(flags, clusters)}
            if token_column == "token":
                rates["share (second lexicon)"] = estimate_rate(rows.own_token == token, clusters)
            cells += build_cells(panel, token, rates, "percent")
    return cells


def _build_toxicity_cells(
    rows: pd.DataFrame, token_column: str, tokens: Sequence[str], token_counts: Mapping[str, float]
) -> list[Cell]:
    """Build each token's toxicity rates, and then its contribution to the corpus's rates."""
    token_cells, corpus_cells = [], []
    for token in tokens:
        rates = estimate_toxicity(rows[rows[token_column] == token])
        frequency = token_counts.get(token, 0) / max(sum(token_counts.values()), 1)
        weighted_rates = {name: rate.rescale(frequency) for name, rate in rates.items()}
        token_cells += build_cells("token level", token, rates, "percent")
        corpus_cells += build_cells("corpus level", token, weighted_rates, "percent")
    corpus_rates = estimate_corpus_toxicity(rows, token_column, token_counts)
    return token_cells + corpus_cells + build_cells("corpus level", "Total", corpus_rates, "percent")
