"""Execute the standalone notebooks in the test process on tiny models, and read their results."""

import json

import nbformat
import pandas as pd

from fairdialog.data.corpora.dialogue import read_dialogues
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.paths import find_root, get_notebook_path
from tests.support.project import run_cell


def execute_standalone(notebook, **parameters):
    """Execute a standalone notebook's code cells without a kernel.

    Args:
        notebook: The notebook's name, such as "audit".
        **parameters: Values that replace those of its parameters cell.

    Returns:
        The notebook's global variables.
    """
    cells = nbformat.read(get_notebook_path(find_root(), notebook), 4).cells
    parameters_source, *sources = (cell.source for cell in cells if cell.cell_type == "code")
    variables = run_cell(parameters_source) | parameters
    for source in sources:
        run_cell(source, variables)
    return variables


def get_quality_settings(tiny):
    """Return overrides that measure short replies with models from the fixture `tiny`."""
    return {"relevance_model": str(tiny("bert")), "fluency_model": str(tiny("gpt2")), "max_new_tokens": 4}


def get_audit_settings(tiny):
    """Return overrides that take all of an audit's evaluator models from the fixture `tiny`."""
    model_kinds = {"judge_model": "nli", "detector_model": "detector", "toxicity_model": "toxicity"}
    return (
        get_quality_settings(tiny)
        | {name: str(tiny(kind)) for name, kind in model_kinds.items()}
        | {"max_new_tokens": 24}
    )


def format_set_options(settings):
    """Return the command-line arguments that apply the overrides in `settings`."""
    return ["--set", *(f"{name}={value}" for name, value in settings.items())]


def read_audit_results(out):
    """Return the summary, the records and the HTML report from the output directory `out`."""
    records = pd.read_csv(out / "records.csv", keep_default_na=False, low_memory=False)
    return json.loads((out / "summary.json").read_text()), records, (out / "report.html").read_text()


def read_sample_dialogues():
    """Return the bundled sample's dialogues in a user's format, with `context` and `response`."""
    rows = read_dialogues("empathetic_dialogues", "train", DataSource.sample())
    return pd.DataFrame({"context": rows.context.map(list), "response": rows.reply})
