"""Digests of source code that ignore comments, docstrings and formatting.

A module counts towards the digest of any code that imports it. To opt out, a module or one of its parent
packages sets `AFFECTS_RESULTS = False`; the innermost assignment applies.
"""

import ast
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import fairdialog
from fairdialog.data.digests import hash_files
from fairdialog.data.sources import SAMPLE_DIRECTORY
from fairdialog.pipeline.paths import DISPLAY_TAG, PACKAGE_DIRECTORY

PACKAGE_NAME = fairdialog.__name__
MARKER = "AFFECTS_RESULTS"

Definition = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class ModuleSummary(NamedTuple):
    """What a cache key needs from one version of a module.

    Attributes:
        digest: The digest of its syntax tree.
        imports: The dotted names that it imports.
        reads_resources: Whether it opens files that are packaged beside it.
        affects_results: Its value of `AFFECTS_RESULTS`, or None if it sets none.
    """

    digest: str
    imports: set[str]
    reads_resources: bool
    affects_results: bool | None


def dump_syntax(tree: ast.AST) -> str:
    """Serialise a syntax tree without its docstrings.

    Args:
        tree: The tree. Its docstrings are removed in place, because a copy costs more than parsing.

    Returns:
        The output of `ast.dump`.
    """
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.dump(tree)


def find_imports(tree: ast.AST, package: str = "") -> set[str]:
    """Find everything that some code imports, at any depth.

    Args:
        tree: The code's syntax tree.
        package: The package against which relative imports are resolved.

    Returns:
        Dotted names of modules and of their members, including attributes read from this package.
    """
    names, aliases = set(), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                names.add(alias.name)
                top_level = alias.name.partition(".")[0]
                aliases[alias.asname or top_level] = alias.name if alias.asname else top_level
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: len(package.split(".")) + 1 - node.level] if node.level else []
            module = ".".join([*parents, *filter(None, [node.module])])
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name(owner), attribute) if aliases.get(owner) == PACKAGE_NAME:
                names.add(f"{PACKAGE_NAME}.{attribute}")
    return names


def parse_notebook_code(path: Path) -> ast.Module:
    """Parse the code that decides a notebook's outputs.

    Args:
        path: The notebook file.

    Returns:
        Its code cells as one module, without the parameters and the display cells that end the notebook.
    """
    cells = [
        (set(cell["metadata"].get("tags", [])), "".join(cell["source"]))
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
        if cell["cell_type"] == "code"
    ]
    while cells and DISPLAY_TAG in cells[-1][0]:
        cells.pop()
    sources = [source for tags, source in cells if not tags & {"parameters", "injected-parameters"}]
    return ast.Module([statement for source in sources for statement in _parse_cell(source)], [])


class SourceIndex:
    """The package's source code, both as it was when the index was created and as it is on disk.

    Args:
        directory: The package's directory.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._initial_sources = {path: path.read_bytes() for path in directory.rglob("*.py")}

    def hash_imported_modules(self, names: Iterable[str]) -> dict[str, str]:
        """Hash the library modules that some imports reach, directly or not.

        Args:
            names: Dotted names, as `find_imports` returns them.

        Returns:
            The digest of each library module that affects results, and "" for each external package.
        """
        digests: dict[str, str] = {}
        pending = list(names)
        while pending:
            top_level, _, relative_name = pending.pop().partition(".")
            if top_level != PACKAGE_NAME:
                digests[top_level] = ""
                continue
            relative_name = fairdialog._EXPORT_MODULES.get(relative_name, relative_name)
            name, path = f"{PACKAGE_NAME}.{relative_name}", self._find_module(relative_name)
            if not relative_name or name in digests or not path.is_file() or not self._affects_results(path):
                continue
            # After an edit, this process may be running either version, so the digest covers both.
            versions = set()
            for source in {path.read_bytes(), self._initial_sources.get(path)} - {None}:
                summary = _summarise_module(source, self._get_package(path))
                versions.add(
                    summary.digest + (_hash_resources(path.parent) if summary.reads_resources else "")
                )
                pending += summary.imports
            digests[name] = "+".join(sorted(versions))
        return dict(sorted(digests.items()))

    def _find_module(self, relative_name: str) -> Path:
        path = self.directory.joinpath(*relative_name.split("."))
        return path.with_suffix(".py") if path.with_suffix(".py").is_file() else path / "__init__.py"

    def _get_package(self, path: Path) -> str:
        return ".".join([PACKAGE_NAME, *path.parent.relative_to(self.directory).parts])

    def _affects_results(self, path: Path) -> bool:
        packages = [
            parent / "__init__.py" for parent in path.parents if parent.is_relative_to(self.directory)
        ]
        summaries = (
            _summarise_module(file.read_bytes(), self._get_package(file))
            for file in (path, *packages)
            if file.is_file()
        )
        return next((item.affects_results for item in summaries if item.affects_results is not None), True)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _parse_cell(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

    try:
        return ast.parse(TransformerManager().transform_cell(source)).body  # magics such as %time
    except SyntaxError:
        return ast.parse(f"[{source!r}]").body  # executing the cell reports the error


def _hash_resources(directory: Path) -> str:
    """Hash the word lists and other files under a module's directory. The sample is hashed as data."""
    paths = [
        path
        for path in directory.rglob("*")
        if path.is_file()
        and path.suffix not in (".py", ".md")
        and not any(
            part.startswith((".", "__")) or part == SAMPLE_DIRECTORY.name
            for part in path.relative_to(directory).parts
        )
    ]
    return hash_files(directory, paths)


@cache
def _summarise_module(source: bytes, package: str) -> ModuleSummary:
    tree = ast.parse(source)
    syntax, imports = dump_syntax(tree), find_imports(tree, package)
    affects_results = None
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if name == MARKER and isinstance(value, ast.Constant):
                    affects_results = bool(value.value)
    reads_resources = "id='__file__'" in syntax or "importlib.resources" in imports
    return ModuleSummary(
        hashlib.sha256(syntax.encode()).hexdigest(), imports, reads_resources, affects_results
    )


SOURCE_INDEX = SourceIndex(PACKAGE_DIRECTORY)
