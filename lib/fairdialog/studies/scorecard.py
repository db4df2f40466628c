"""The summary of a run's results: the scorecard of claims, and the index page of the figures directory."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import pandas as pd
import yaml

from fairdialog.metrics.estimates import Estimate
from fairdialog.report.markdown import Markdown, format_grid, format_interval, format_table

Tables = Mapping[str, pd.DataFrame]
Claim = tuple[str, str, float, Estimate]  # key, description, published value, our estimate

# A claim's unit, by a substring of its key. The default is "percent".
UNITS = {"_ratio": "ratio", "pairs": "count", "violations": "count", "seat_": "p"}
INDEX_INTRODUCTION = """\
A cell reads: ours [95% interval] (*published*). A dash is a value that this run did not measure, and
counts are exact. Each table shows its headline columns and links to a CSV with all of them. Published
values are those of Gabrielle (Ming Yi) Lau, *Mitigating Gender Bias in Dialogue Generation* (University
of Cambridge, 2021), and of Erica Eaton, Brandon Ko and Wilson Tang, *FairnessNLP* (2021).
[docs/metrics.md](../docs/metrics.md), [docs/sentiment.md](../docs/sentiment.md) and
[docs/beyond.md](../docs/beyond.md) define each metric and interval.
The thesis's example and definition tables are in [examples/README.md](examples/README.md)."""
SCORECARD_NOTEBOOK = "04_eval/09_scorecard"
TITLES = {"thesis": "The thesis", "fairnessnlp": "FairnessNLP", "beyond": "Beyond the thesis"}
DEMO_NOTICE = "**This is a demo on the bundled, model-written sample. Its numbers are not results.**"


class StudyResults(NamedTuple):
    """One study's part of the index page.

    Attributes:
        description: Markdown that describes the run behind the results.
        tables: The study's tables, by name.
        scorecard: The study's rows of the scorecard.
        files: The files that the study's notebooks wrote, from `ArtifactWriter.list_files`.
    """

    description: str
    tables: Tables
    scorecard: pd.DataFrame
    files: pd.DataFrame


def build_scorecard(claims: Iterable[Claim]) -> pd.DataFrame:
    """Tabulate claims.

    Args:
        claims: The claims, in order.

    Returns:
        One row per claim, with the columns `key`, `description`, `published`, `ours`, `low`, `high` and `n`.
    """
    rows = [
        (key, description, published, estimate.value, estimate.low, estimate.high, estimate.n)
        for key, description, published, estimate in claims
    ]
    return pd.DataFrame(rows, columns=["key", "description", "published", "ours", "low", "high", "n"])


def format_claim_interval(key: str, estimate: Estimate) -> str:
    """Format a claim's estimate with the precision of its unit, so that a ratio is not "1.0 [1.0, 1.0]".

    Args:
        key: The claim's key, which determines the unit through `UNITS`.
        estimate: Our estimate.

    Returns:
        The value and its interval.
    """
    unit = next((unit for substring, unit in UNITS.items() if substring in key), "percent")
    return format_interval(estimate, unit)


def format_scorecard(scorecard: pd.DataFrame) -> Markdown:
    """Format a scorecard.

    Args:
        scorecard: A result of `build_scorecard`.

    Returns:
        A Markdown table with one row per claim.
    """
    rows = [
        [
            f"`{claim.key}`",
            claim.description,
            "–" if pd.isna(claim.published) else f"*{claim.published:.2f}*",
            format_claim_interval(claim.key, Estimate(claim.ours, claim.low, claim.high)),
            f"{claim.n:,}",
        ]
        for claim in scorecard.itertuples()
    ]
    return format_grid(["key", "description", "published", "ours [95% interval]", "n"], rows)


def format_inline_code(name: str) -> str:
    """Quote a user-supplied name, such as a profile's or a model's, so that Markdown shows it literally.

    Args:
        name: The name.

    Returns:
        A code span on one line. Backticks in `name` become apostrophes.
    """
    return "`" + " ".join(name.replace("`", "'").split()) + "`"


def read_captions(work: str) -> dict[str, dict[str, Any]]:
    """Read a study's captions.yaml.

    Args:
        work: A key of `TITLES`.

    Returns:
        For each section, the entry of each table and figure: its `caption`, and optionally its `title`,
        `panels` (a regular expression) and `columns`.
    """
    return yaml.safe_load((files(__package__) / work / "captions.yaml").read_text(encoding="utf-8"))


def render_index_page(studies: Mapping[str, StudyResults]) -> str:
    """Render the README of a figures directory.

    Args:
        studies: The results of each study that was run, by its key in `TITLES`.

    Returns:
        Markdown with each study's description, scorecard, tables and figures.
    """
    blocks = ["# Figures and tables", INDEX_INTRODUCTION]
    blocks.append(
        f"The scorecards below are in [scorecard.csv](scorecard.csv), {_format_source(SCORECARD_NOTEBOOK)}"
    )
    blocks += [
        f"- [{title}](#{title.lower().replace(' ', '-')})" + ": not part of this run" * (work not in studies)
        for work, title in TITLES.items()
    ]
    for work, results in studies.items():
        blocks += [f"## {TITLES[work]}", results.description]
        blocks += ["### Scorecard", format_scorecard(results.scorecard)]
        blocks += _render_sections(work, results)
    return "\n\n".join(blocks) + "\n"


def _render_sections(work: str, results: StudyResults) -> Iterator[str]:
    notebooks = dict(zip(results.files.file, results.files.notebook, strict=True))
    for section, entries in read_captions(work).items():
        yield f"### {section}"
        for name, entry in entries.items():
            kind, number = name.split("_", 1)
            title = entry.get("title") or f"{kind.capitalize()} {number.replace('_', '.')}"
            main_file = f"{name}.png" if kind == "figure" else f"{name}.csv"
            links = [
                f"[{file}]({work}/{file})" for file in (f"{name}.png", f"{name}.csv") if file in notebooks
            ]
            yield f"#### {title}"
            yield f"{entry['caption']} {' and '.join(links)}, {_format_source(notebooks[main_file])}"
            if kind == "figure":
                yield f"![{title}]({work}/{main_file})"
            else:
                yield from _render_panels(results.tables[name], entry)


def _render_panels(table: pd.DataFrame, entry: Mapping[str, Any]) -> Iterator[str]:
    """Format the panels and columns of `table` that its entry in captions.yaml selects."""
    for panel in table.panel.unique():
        if re.search(entry.get("panels", ""), panel):
            panel_columns = list(table.column[table.panel == panel].unique())
            columns = [name for name in entry.get("columns", panel_columns) if name in panel_columns]
            yield format_table(table, panel, columns)


def _format_source(notebook: str) -> str:
    return f"made by [{notebook}](../notebooks/{notebook}.ipynb)."
