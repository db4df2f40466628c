"""A project with one small notebook in each stage, each of which reads the outputs of the previous one."""

from tests.support.project import Project

CORPORA = "01_data/01_corpora"
MODELS = "02_tune/01_models"
STANCES = "03_use/01_stances"
EVALUATION = "04_eval/01_draw"
CPU_PARAMETERS = {"profile": "cpu", "data": "data"}
CELLS = {
    CORPORA: """
from fairdialog.text.tagging import tag
rows = pd.DataFrame({"corpus": "convai2", "split": ["train", "train", "valid"]})
rows["n"] = run.settings.corpora.reported
text = (run.data.directory / "rows.txt").read_text() if run.profile == "cpu" else "a sample row"
run.save("corpora", rows.assign(reply=text))
run.save_example("3_1", pd.DataFrame({"reply": [text]}), "A reply.")
""",
    MODELS: """
def train(directory, rows, recipe):
    (directory / "weights").write_text(f"{rows.n.sum()} {recipe.steps}")
for name in ("gb", "gbs"):
    run.save_model(name, run.cached_folder(train, run.load("corpora"), run.settings.dialogue.recipe))
""",
    STANCES: """
models = [run.load_model(name) for name in ("gb", "gbs")]
run.settings.prompts
run.save_record("stances", pd.DataFrame({"decay": run.settings.self_debias.decays}))
""",
    EVALUATION: """
(run.figures_directory / "thesis").mkdir(exist_ok=True)
run.load("stances").to_csv(run.figures_directory / "thesis/table_4_11.csv", index=False)
""",
}
METADATA = {
    CORPORA: {"outputs": ["table:corpora"]},
    MODELS: {"inputs": ["table:corpora"], "outputs": ["model:gb", "model:gbs"]},
    STANCES: {"inputs": ["model:gb", "model:gbs"], "outputs": ["table:stances"]},
    EVALUATION: {"inputs": ["table:stances"]},
}


def create_four_stage_project(tmp_path, monkeypatch):
    """Write the four notebooks, and the data directory that `CPU_PARAMETERS` names. Nothing is executed.

    Args:
        tmp_path: The directory in which to create the project.
        monkeypatch: The pytest fixture.

    Returns:
        The project, which is the working directory.
    """
    project = Project(tmp_path.resolve() / "project", monkeypatch)
    for notebook, source in CELLS.items():
        project.write(notebook, source, **METADATA[notebook])
    (project.root / "data").mkdir()
    (project.root / "data/rows.txt").write_text("a corpus row")
    return project
