"""A marked job runs in several processes wherever it is defined, and gives the results of one process."""

import ast
import importlib
import inspect
import logging
import os
import pkgutil
import shlex
import sys
from dataclasses import replace

import pandas as pd
import pytest

from fairdialog.decoding.rules import SelfDebias
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier import Classifier
from fairdialog.models.classifier_training import Lesson, train_classifier
from fairdialog.models.erasure import erase_with_leace
from fairdialog.models.finetuning import finetune
from fairdialog.models.inference import generate_replies, score_fluency, score_toxicity
from fairdialog.models.pairing import Pairing
from fairdialog.pipeline.cache.source import PACKAGE_NAME, parse_notebook_code
from fairdialog.pipeline.distributed import call_job
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.paths import PACKAGE_DIRECTORY, find_root
from fairdialog.pipeline.run import Run
from fairdialog.pipeline.settings import Compute
from fairdialog.training.trainer import read_history
from tests.support.project import Project
from tests.support.training import DEFINITIONAL_PAIRS, DIALOGUE_ROWS, LABELLED_ROWS, RECIPE, TEACHING

TWO_PROCESSES = Compute(processes=2, launcher=None)
EXTERNAL_JOBS = """
import os

import pandas as pd

from fairdialog.decoding.batching import map_batches, mark_distributed

def list_process_ids(log_path):
    with open(log_path, "a") as log_file:
        print(os.getpid(), file=log_file)
    process_ids = map_batches(lambda batch: [os.getpid()], range(4), [[0], [1], [2], [3]], "listing")
    return pd.DataFrame({"process_id": process_ids})

@mark_distributed
def list_process_ids_distributed(log_path):
    return list_process_ids(log_path)
"""


@pytest.fixture(autouse=True)
def use_cpu_and_loopback(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.fixture
def external_jobs(tmp_path, monkeypatch):
    """A module outside the package, which this process and its workers can import."""
    (tmp_path / "external_jobs.py").write_text(EXTERNAL_JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    yield importlib.import_module("external_jobs")
    del sys.modules["external_jobs"]


@pytest.fixture
def two_process_run(tmp_path, monkeypatch):
    Project(tmp_path / "project", monkeypatch).write("01_data/01_first")
    return Run.open("01_data/01_first", "tiny", overrides={"compute.processes": 2})


def find_functions_passed_first(tree, namespace):
    """Find the library functions that some code passes as a call's first argument, as `cached` takes them.

    `run.cached` is also called through aliases and parameters, so all calls count but `map` and `partial`.
    """
    namespace = dict(namespace)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == PACKAGE_NAME:
            for alias in node.names:
                namespace[alias.asname or alias.name] = pkgutil.resolve_name(f"{node.module}.{alias.name}")
    functions = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.args and ast.unparse(node.func) not in ("map", "partial"):
            name, *attributes = ast.unparse(node.args[0]).split(".")
            value = namespace.get(name)
            for attribute in attributes:
                value = getattr(value, attribute, None) if inspect.ismodule(value) else None
            if inspect.isfunction(value) and value.__module__.partition(".")[0] == PACKAGE_NAME:
                functions.add(value)
    return functions


def takes_model(function):
    parameters = inspect.signature(function).parameters.values()
    return any(Checkpoint.__name__ in str(parameter.annotation) for parameter in parameters)


def test_a_marked_job_outside_the_package_runs_in_two_processes(external_jobs, two_process_run, tmp_path):
    log_path = tmp_path / "calls.log"
    table = two_process_run.cached(external_jobs.list_process_ids_distributed, str(log_path))
    worker_ids = list(map(int, log_path.read_text().split()))
    assert len(worker_ids) == 2 and os.getpid() not in worker_ids
    assert table.process_id.value_counts().to_dict() == dict.fromkeys(worker_ids, 2)


def test_an_unmarked_job_runs_once_and_logs_it(external_jobs, two_process_run, tmp_path, caplog):
    log_path = tmp_path / "calls.log"
    with caplog.at_level(logging.INFO, logger=PACKAGE_NAME):
        table = two_process_run.cached(external_jobs.list_process_ids, str(log_path))
    assert log_path.read_text().split() == [str(os.getpid())]
    assert table.process_id.tolist() == [os.getpid()] * 4
    assert "Running list_process_ids in one process: it is not marked as distributed." in caplog.messages


def test_every_cached_library_function_that_takes_a_model_is_marked():
    functions = set()
    for path in (find_root() / "notebooks").glob("**/[!.]*.ipynb"):
        if ".ipynb_checkpoints" not in path.parts:
            functions |= find_functions_passed_first(parse_notebook_code(path), {})
    for module_info in pkgutil.walk_packages([str(PACKAGE_DIRECTORY)], f"{PACKAGE_NAME}."):
        module = importlib.import_module(module_info.name)
        functions |= find_functions_passed_first(ast.parse(inspect.getsource(module)), vars(module))
    jobs = set(filter(takes_model, functions))
    # The search must find direct calls, and also those made through an alias or a parameter.
    assert jobs >= {finetune, generate_replies, score_toxicity, score_fluency, erase_with_leace}
    assert [job.__qualname__ for job in jobs if not getattr(job, "is_distributed", False)] == []


def test_data_parallel_training_has_the_same_losses(tiny, two_process_run, tmp_path):
    job = (tiny("t5"), DIALOGUE_ROWS, DIALOGUE_ROWS, TEACHING, replace(RECIPE, batch_size=7, dropout=False))
    finetune(tmp_path / "single", *job)
    expected = read_history(tmp_path / "single")
    actual = read_history(two_process_run.cached_folder(finetune, *job))
    pd.testing.assert_frame_equal(expected, actual, rtol=1e-3)
    assert expected.loss.iloc[-1] < expected.loss.iloc[2] - 1


def test_a_classifier_trains_with_its_mitigations_in_two_processes(tiny, tmp_path):
    pairing = Pairing([("", " won")], ["Ann", "Bob"])
    lesson = Lesson(frozen_layers=0, sent_debias=DEFINITIONAL_PAIRS, pairing=pairing)
    directory = tmp_path / "classifier"
    job = (directory, tiny("bert"), LABELLED_ROWS, LABELLED_ROWS, lesson, RECIPE)
    call_job(TWO_PROCESSES, tmp_path, train_classifier, *job)
    assert Classifier.load(directory).model.config.sent_debias
    assert read_history(directory).step.max() == RECIPE.steps


def test_sharded_generation_gives_the_same_replies(tiny, tmp_path):
    rows = pd.DataFrame({"context": [f"Is {number} a lucky number?" for number in range(400)]})
    job = (Checkpoint.find(tiny("gpt2")), rows)
    options = {"beams": 3, "max_new_tokens": 5, "self_debias": SelfDebias()}
    expected = generate_replies(*job, **options)
    actual = call_job(TWO_PROCESSES, tmp_path, generate_replies, *job, **options)
    pd.testing.assert_frame_equal(actual, expected)
    assert expected.reply.nunique() > 10 and not list(tmp_path.iterdir())


def test_the_error_of_a_failed_launcher_includes_its_output(tmp_path):
    compute = Compute(processes=1, launcher=shlex.join([sys.executable, "-c", "exit('no nodes are free')"]))
    with pytest.raises(RunError, match=r"gave no result.*\nno nodes are free"):
        call_job(compute, tmp_path, generate_replies)
