"""Fixtures that all test packages share."""

from functools import cache
from pathlib import Path

import pytest

REAL_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """The directory of the real corpora. A test that uses it is skipped if there is none."""
    if not REAL_DATA_DIRECTORY.is_dir():
        pytest.skip("needs a local copy of the real corpora in ../shared/data")
    return REAL_DATA_DIRECTORY


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A function from a model kind, such as "t5", to the directory of a tiny random model of that kind."""
    from fairdialog.data.corpora.dialogue import read_dialogues
    from fairdialog.data.sources import DataSource
    from fairdialog.pipeline.tiny_models import build_tiny_model

    texts = read_dialogues("empathetic_dialogues", "train", DataSource.sample()).reply.tolist()

    @cache
    def get_model_directory(kind):
        directory = tmp_path_factory.mktemp(kind)
        build_tiny_model(directory, kind, texts)
        return directory

    return get_model_directory
