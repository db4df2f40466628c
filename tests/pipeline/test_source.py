"""Which library code counts towards a cache key or a notebook's code digests."""

import shutil

import pytest

from fairdialog.data.output import write_atomically
from fairdialog.pipeline.cache.source import SourceIndex
from fairdialog.pipeline.paths import PACKAGE_DIRECTORY

LIBRARY_FILES = {
    "models/train.py": "from fairdialog import __version__\n"
    "def f():\n    'Doc.'\n    from fairdialog.text import a",
    "text/a.py": "import fairdialog as fd\nfd.tag(1)",
    "text/tagging.py": "WORDS = __file__, 1",
    "text/words.csv": "she 1",
    "models/chatbot.py": "x = 1",
    "report/style.py": "x = 1",
}
# The modules from which `hash_modules` starts, relative to the package.
ENTRY_MODULES = ["studies.beyond.steps", "pipeline.run", "pipeline.cache", "pipeline.tiny_models"]
NEW_PACKAGE_NAMES = {"pipeline": "infrastructure", "studies": "papers"}


def write_library(directory, files):
    for name, text in files.items():
        write_atomically(directory / name, text.encode())


def copy_library(directory, new_names):
    """Copy the real library, and rename some of its packages together with their imports."""
    library = shutil.copytree(PACKAGE_DIRECTORY, directory, ignore=shutil.ignore_patterns("__pycache__"))
    for old_name, new_name in new_names.items():
        (library / old_name).rename(library / new_name)
        for path in library.rglob("*.py"):
            source = path.read_bytes()
            path.write_bytes(
                source.replace(f"fairdialog.{old_name}".encode(), f"fairdialog.{new_name}".encode())
            )
    return library


def rename_package(name, new_names):
    for old_name, new_name in new_names.items():
        name = name.replace(old_name, new_name)
    return name


def hash_modules(library, new_names):
    names = [f"fairdialog.{rename_package(module, new_names)}" for module in ENTRY_MODULES]
    return SourceIndex(library).hash_imported_modules(names)


@pytest.mark.parametrize(
    ("file", "old", "new", "changes_digest"),
    [
        ("models/train.py", "'Doc.'", "'New.'  # a comment", False),
        ("models/chatbot.py", "1", "2", False),
        ("report/style.py", "1", "2", False),
        ("text/a.py", "1", "2", True),
        ("text/tagging.py", "1", "2", True),
        ("text/words.csv", "1", "2", True),
    ],
)
def test_library_code_counts_if_it_is_imported_directly_or_not(tmp_path, file, old, new, changes_digest):
    write_library(tmp_path, LIBRARY_FILES)
    imports, running_index = ["fairdialog.models.train"], SourceIndex(tmp_path)
    before = running_index.hash_imported_modules(imports)
    write_library(tmp_path, {file: LIBRARY_FILES[file].replace(old, new)})
    after = SourceIndex(tmp_path).hash_imported_modules(imports)
    assert (before != after) == changes_digest
    if changes_digest and file.endswith(".py"):
        # A process that may have imported the old code must get the digest of neither version.
        assert running_index.hash_imported_modules(imports) not in (before, after)


@pytest.mark.parametrize("new_names", [{}, NEW_PACKAGE_NAMES], ids=["original", "renamed"])
def test_steps_and_tiny_models_count_and_the_cache_does_not(tmp_path, new_names):
    library = copy_library(tmp_path / "library", new_names)
    for file, changes_digest in {
        "studies/beyond/steps.py": True,
        "studies/thesis/steps.py": True,  # imported by the previous one
        "pipeline/tiny_models.py": True,
        "pipeline/cache/__init__.py": False,
        "pipeline/cache/fingerprint.py": False,
        "pipeline/run.py": False,
    }.items():
        before, path = hash_modules(library, new_names), library / rename_package(file, new_names)
        path.write_bytes(path.read_bytes() + b"\nCHANGED = 1\n")
        assert (hash_modules(library, new_names) != before) == changes_digest, file


def test_the_marker_and_not_the_name_excludes_a_package(tmp_path):
    library = copy_library(tmp_path / "library", {})
    assert "fairdialog.pipeline.cache" not in hash_modules(library, {})
    (library / "pipeline/__init__.py").write_text("")
    assert "fairdialog.pipeline.cache" in hash_modules(library, {})


def test_the_innermost_marker_applies(tmp_path):
    files = {
        "outer/__init__.py": "AFFECTS_RESULTS = False",
        "outer/excluded.py": "",
        "outer/included.py": "AFFECTS_RESULTS: bool = True",
        "outer/inner/__init__.py": "AFFECTS_RESULTS = True",
        "outer/inner/excluded.py": "AFFECTS_RESULTS = False",
        "outer/inner/included.py": "",
    }
    write_library(tmp_path, files)
    names = [f"fairdialog.{file.removesuffix('.py').replace('/', '.')}" for file in files if "__" not in file]
    digests = SourceIndex(tmp_path).hash_imported_modules(names)
    assert list(digests) == ["fairdialog.outer.included", "fairdialog.outer.inner.included"]


def test_a_relative_import_in_a_package_init_is_followed(tmp_path):
    write_library(tmp_path, {"outer/__init__.py": "from . import inner", "outer/inner.py": ""})
    assert "fairdialog.outer.inner" in SourceIndex(tmp_path).hash_imported_modules(["fairdialog.outer"])
