"""Writing tables and figures, and reading the tables back."""

import matplotlib
import pandas as pd
import pytest

from fairdialog.report.artifacts import ArtifactWriter, read_tables
from fairdialog.report.markdown import format_table
from fairdialog.studies.thesis.data_tables import build_token_count_tables
from fairdialog.studies.thesis.figures import plot_scaling
from tests.support.synthetic_records import build_synthetic_records


def test_png_does_not_depend_on_rcparams(tmp_path):
    writer = ArtifactWriter(tmp_path, "notebook", demo=False)
    expected = writer.write_figure("figure", plot_scaling([10])).data
    with matplotlib.rc_context({"font.size": 20, "savefig.dpi": 50, "lines.linewidth": 5}):
        assert writer.write_figure("figure", plot_scaling([10])).data == expected


def test_table_round_trips_and_a_modified_file_raises_value_error(tmp_path):
    expected = build_token_count_tables(build_synthetic_records(800)["tags"])["table_3_12"]
    writer = ArtifactWriter(tmp_path, "04_eval/01_data", demo=False)
    writer.write_tables({"table_3_12": expected})
    actual = read_tables(tmp_path, writer.list_files())["table_3_12"]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-4)
    assert "= 666" in format_table(actual)
    (tmp_path / "thesis" / "table_3_12.csv").write_text("row\n")
    with pytest.raises(ValueError, match="Run 04_eval/01_data again"):
        read_tables(tmp_path, writer.list_files())
