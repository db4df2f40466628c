"""Write tables and figures to a figures directory, and read the tables back."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import Image
from matplotlib.figure import Figure

from fairdialog.data.output import write_atomically
from fairdialog.report.plots import VERMILION, use_plot_style

DEMO_WATERMARK = "DEMO: sample data, not a result"


class ArtifactWriter:
    """Writes one notebook's tables and figures, and records their checksums.

    Args:
        figures_directory: The run's figures directory.
        notebook: The name of the notebook that writes the files.
        demo: Whether the data are the bundled sample. If so, every file is marked with `DEMO_WATERMARK`.
        work: The study, which is also the subdirectory of `figures_directory` to write to.
    """

    def __init__(self, figures_directory: Path, notebook: str, demo: bool, work: str = "thesis") -> None:
        self._output_directory, self._notebook, self._is_demo = figures_directory / work, notebook, demo
        self._checksums: dict[str, str] = {}

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """Write each table to `<name>.csv`.

        Args:
            tables: Results of `assemble_table`, by name.

        Returns:
            The same tables, without the demo watermark and without rounding.
        """
        for name, table in tables.items():
            if self._is_demo:
                watermarked_notes = (f"{DEMO_WATERMARK}. " + table.note).str.strip()
                table = table.assign(note=table.note.where(table.ours.isna(), watermarked_notes))
            self._write_file(f"{name}.csv", serialise_table(table))
        return dict(tables)

    def write_figure(self, name: str, figure: Figure) -> Image:
        """Write a figure to `<name>.png`.

        Args:
            name: The file name, without its extension.
            figure: The figure. In a demo, the watermark is added to it in place.

        Returns:
            The image, for display in a notebook.
        """
        if self._is_demo:
            _draw_watermark(figure)
        image = render_png(figure, DEMO_WATERMARK if self._is_demo else None)
        self._write_file(f"{name}.png", image.data)
        return image

    def list_files(self) -> pd.DataFrame:
        """List the files written so far.

        Returns:
            One row per file, with the columns `file`, `checksum` (SHA-256) and `notebook`.
        """
        files = pd.DataFrame(list(self._checksums.items()), columns=["file", "checksum"])
        return files.assign(notebook=self._notebook)

    def _write_file(self, file_name: str, content: bytes) -> None:
        write_atomically(self._output_directory / file_name, content)
        self._checksums[file_name] = hashlib.sha256(content).hexdigest()


@use_plot_style()
def render_png(figure: Figure, comment: str | None = None, **options: Any) -> Image:
    """Render a figure as a PNG that depends on neither the user's style nor matplotlib's version string.

    Args:
        figure: The figure.
        comment: The text of the PNG's Comment field, if any.
        **options: Further arguments of `Figure.savefig`, such as `dpi`.

    Returns:
        The image, which a notebook displays at 100 pixels per inch. Its `data` holds the bytes.
    """
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None, "Comment": comment}, **options)
    return Image(buffer.getvalue(), format="png", width=round(figure.get_figwidth() * 100))


def serialise_table(table: pd.DataFrame) -> bytes:
    """Serialise a table, rounded to four decimals so that floating-point noise does not change the file.

    Args:
        table: The table. Its index is not written.

    Returns:
        UTF-8 CSV.
    """
    text = table.round(4).to_csv(index=False, lineterminator="\n", float_format=lambda x: f"{x:z.12g}")
    return text.encode("utf-8")


def read_tables(
    figures_directory: Path, files: pd.DataFrame, work: str = "thesis"
) -> dict[str, pd.DataFrame]:
    """Verify the checksums of written files, and read the tables among them.

    Args:
        figures_directory: The run's figures directory.
        files: Rows from `ArtifactWriter.list_files`.
        work: The study, which is also the subdirectory of `figures_directory` to read from.

    Returns:
        Each CSV file's table, by its name without the extension.

    Raises:
        ValueError: If a file is missing or does not match its checksum.
    """
    tables = {}
    for file_name, checksum, notebook in files[["file", "checksum", "notebook"]].itertuples(index=False):
        path = figures_directory / work / file_name
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise ValueError(f"{work}/{file_name} is missing or was modified. Run {notebook} again.")
        if path.suffix == ".csv":
            text_columns = ["panel", "row", "column", "unit", "note"]
            table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), encoding="utf-8")
            tables[path.stem] = table.fillna(dict.fromkeys(text_columns, ""))
    return tables


@use_plot_style()
def _draw_watermark(figure: Figure) -> None:
    figure.text(
        0.5, 0.5, DEMO_WATERMARK, ha="center", va="center", size=24, rotation=15, color=VERMILION, alpha=0.45
    )
