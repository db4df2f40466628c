"""A temporary checkout with small notebooks, for tests of the pipeline."""

import linecache
import os

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from fairdialog.pipeline.paths import DISPLAY_TAG, get_notebook_path, is_evaluation, list_notebooks
from fairdialog.pipeline.run import Run

KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


class Project:
    """An empty checkout that becomes the working directory. FAIRDIALOG_* variables are unset.

    Args:
        root: The checkout's directory.
        monkeypatch: The pytest fixture, which undoes these changes.
    """

    def __init__(self, root, monkeypatch):
        self.root = root
        (root / "lib").mkdir(parents=True)
        (root / "pyproject.toml").write_text('[project]\nname = "fairdialog"\n')
        monkeypatch.chdir(root)
        for name in [name for name in os.environ if name.startswith("FAIRDIALOG_")]:
            monkeypatch.delenv(name)

    def write(self, notebook, *cells, display_cells=(), **metadata):
        """Write a notebook of the ordered run.

        Args:
            notebook: Its name, such as "01_data/01_first".
            *cells: The source of each cell between `Run.open` and `run.finish()`. `pd` is imported.
            display_cells: The source of each display cell after `run.finish()`.
            **metadata: Fields of `NotebookMetadata`, such as `inputs` and `outputs`.

        Returns:
            The notebook's path.
        """
        parameters = [
            "profile",
            "data",
            "out",
            "overrides",
            *(["records"] if is_evaluation(notebook) else []),
        ]
        setup = f"import pandas as pd\nfrom {Run.__module__} import Run\n"
        setup += f"run = Run.open({notebook!r}, {', '.join(parameters)})"
        code_cells = [new_code_cell(source) for source in (setup, *cells, "run.finish()")]
        code_cells += [new_code_cell(source, metadata={"tags": [DISPLAY_TAG]}) for source in display_cells]
        return self._write_notebook(notebook, parameters, code_cells, metadata)

    def write_standalone(self, notebook, parameters, *cells, **metadata):
        """Write a standalone notebook.

        Args:
            notebook: Its name, such as "audit".
            parameters: The names of its parameters, which default to None.
            *cells: The source of each cell after the parameters.
            **metadata: Fields of `NotebookMetadata`, such as `example`.

        Returns:
            The notebook's path.
        """
        return self._write_notebook(notebook, parameters, list(map(new_code_cell, cells)), metadata)

    def execute(self, *notebooks, **parameters):
        """Execute notebooks in this process, which is faster than starting kernels.

        Args:
            *notebooks: Their names. The default is all ordered notebooks.
            **parameters: Values that replace those of their parameters cells.

        Returns:
            The last notebook's global variables.
        """
        for notebook in notebooks or list_notebooks(self.root):
            cells = nbformat.read(get_notebook_path(self.root, notebook), 4).cells
            variables = run_cell(cells[0].source) | parameters
            for cell in cells[1:]:
                run_cell(cell.source, variables)
        return variables

    def _write_notebook(self, notebook, parameters, cells, metadata):
        defaults = "\n".join(f"{name} = None" for name in parameters)
        document = new_notebook(
            cells=[new_code_cell(defaults, metadata={"tags": ["parameters"]}), *cells],
            metadata={"kernelspec": KERNELSPEC, "fairdialog": metadata},
        )
        path = get_notebook_path(self.root, notebook)
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(document, path)
        return path


def run_cell(source, variables=None):
    """Execute code as IPython does: as __main__, with its source in the line cache.

    Args:
        source: The code.
        variables: The global variables, which are updated in place. The default is a new namespace.

    Returns:
        The global variables.
    """
    variables = {"__name__": "__main__"} if variables is None else variables
    filename = f"<cell {hash(source)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), variables)
    return variables
