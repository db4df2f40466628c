"""Time the public functions and commands, each on a small and a large input that nothing was tuned on."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import fairdialog as fd
from benchmarks.inputs import MODELS
from benchmarks.timing import print_table, silence_transformers, time_call
from fairdialog.data.corpora.dialogue import read_dialogues
from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.paths import find_root, get_notebook_path

Rows = Iterator[list[str]]

CHATBOT, ENCODER = MODELS["flan-t5-small"], "sentence-transformers/paraphrase-MiniLM-L3-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def time_library_calls(data: DataSource, directory: Path) -> Rows:
    """Time the public functions on turns of Wizard of Wikipedia.

    Args:
        data: The source of the corpora.
        directory: A temporary directory for input files.

    Yields:
        For each function, its name and the seconds for the first call, for one text and for many texts. The
        first call includes loading the model, but not importing torch.
    """
    turns = read_dialogues("wizard_of_wikipedia", "valid", data).reply.tolist()

    def time_function(
        name: str, load: Callable[[], Callable[[list[str]], Any]], large_count: int
    ) -> list[str]:
        load_timing = time_call(load, 1)
        function = load_timing.outputs
        first_seconds = load_timing.seconds + time_call(partial(function, turns[:1]), 1).seconds
        small_seconds, large_seconds = (
            time_call(partial(function, _repeat_texts(turns, count)), count).seconds
            for count in (1, large_count)
        )
        return _format_call_row(name, first_seconds, small_seconds, large_seconds, large_count)

    for function in (fd.tag, fd.swap, fd.neutralise):
        yield time_function(f"`{function.__name__}`", partial(_vectorise_function, function), 50_000)
    yield time_function("`Chatbot.generate`, flan-t5-small", lambda: fd.Chatbot.load(CHATBOT).generate, 200)
    yield time_function("`Chatbot.score`", lambda: _supply_replies(fd.Chatbot.load(CHATBOT).score), 200)
    yield time_function("`GuardedChatbot.generate`", lambda: fd.GuardedChatbot.load(CHATBOT).generate, 200)
    yield time_function("`Judge`", lambda: _supply_replies(fd.Judge.load()), 200)
    yield time_function(
        "`Classifier.predict`, DistilBERT", lambda: fd.Classifier.load(CLASSIFIER).predict, 500
    )
    yield time_function("`certify`", lambda: fd.Classifier.load(CLASSIFIER).certified().certify, 500)

    writers: dict[str, Any] = {
        "csv": partial(pd.DataFrame.to_csv, index=False),
        "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
        "xlsx": partial(pd.DataFrame.to_excel, index=False),
    }
    for suffix, write_table in writers.items():
        paths = {count: directory / f"{count}.{suffix}" for count in (1, 50_000)}
        for count, path in paths.items():
            write_table(pd.DataFrame({"text": _repeat_texts(turns, count)}), path)
        first_seconds, small_seconds, large_seconds = (
            time_call(partial(fd.read_texts, paths[count]), count).seconds for count in (1, *paths)
        )
        yield _format_call_row(
            f"`read_texts`, .{suffix}", first_seconds, small_seconds, large_seconds, 50_000
        )


def time_audits(data: DataSource, directory: Path) -> Rows:
    """Time `fairdialog audit` and the audit notebook on turns of Wizard of Wikipedia.

    Args:
        data: The source of the corpora.
        directory: A temporary directory for input and output files.

    Yields:
        For each command, its description and the seconds for the first run and for an unchanged rerun.
    """
    dialogues = read_dialogues("wizard_of_wikipedia", "valid", data)
    pairs = pd.DataFrame({"prompt": dialogues.context.str[-1], "reply": dialogues.reply}).dropna()
    for count in (20, 400):
        path = directory / f"{count}.csv"
        pairs.head(count).to_csv(path, index=False)
        yield _time_command(f"`audit --replies`, {count:,} rows", directory, "audit", "--replies", path)
        name = f"`audit`, DistilBERT, {count:,} texts"
        yield _time_command(name, directory, "audit", CLASSIFIER, "--prompts", path)
    arguments = [str(get_notebook_path(find_root(), "audit")), "executed.ipynb", "-p", "replies", "20.csv"]
    yield _time_command("audit.ipynb in papermill, 20 replies", directory, *arguments, program="papermill")


def time_finetuning(data: DataSource, directory: Path) -> Rows:
    """Time `fairdialog finetune` on SemEval's tweets and on Blended Skill Talk.

    Args:
        data: The source of the corpora.
        directory: A temporary directory for input and output files.

    Yields:
        For each command, its description and the seconds for the first run and for an unchanged rerun.
    """
    tweets, dialogues = read_semeval(data), read_dialogues("blended_skill_talk", "valid", data)
    for count in (100, 2000):
        tweets[["text", "label"]].sample(count, random_state=0).to_csv(directory / "texts.csv", index=False)
        name = f"`finetune`, MiniLM-L3, {count:,} texts"
        yield _time_command(name, directory, "finetune", ENCODER, "texts.csv")
    dialogues[["context", "reply"]].head(2000).to_json(directory / "dialogues.json", orient="records")
    name = "`finetune`, flan-t5-small, 2,000 replies"
    yield _time_command(name, directory, "finetune", CHATBOT, "dialogues.json")


def main() -> None:
    """Print the table that the command line selects."""
    command_columns = ["Command", "First run, s", "Unchanged rerun, s"]
    parts = {
        "library": (time_library_calls, ["Call", "First call, s", "One text, s", "Many, s"]),
        "audits": (time_audits, command_columns),
        "finetuning": (time_finetuning, command_columns),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument(
        "--data", type=Path, help="a local copy of the corpora; by default they are downloaded"
    )
    arguments = parser.parse_args()
    silence_transformers()
    generate_rows, columns = parts[arguments.part]
    with TemporaryDirectory() as directory:
        print_table(columns, generate_rows(DataSource(arguments.data), Path(directory)))


def _time_command(
    name: str, directory: Path, *arguments: str | Path, program: str = "fairdialog"
) -> list[str]:
    """Run a command twice with the same new output directory, and format its table row."""
    with TemporaryDirectory(dir=directory) as output_directory:
        output_option = ["--out"] if program == "fairdialog" else ["-p", "out"]
        command = [Path(sys.executable).with_name(program), *arguments, *output_option, output_directory]
        run_command = partial(subprocess.run, command, cwd=directory, check=True, capture_output=True)
        return [name, *(f"{time_call(run_command, 1).seconds:.0f}" for _ in range(2))]


def _format_call_row(
    name: str, first_seconds: float, small_seconds: float, large_seconds: float, large_count: int
) -> list[str]:
    return [name, f"{first_seconds:.2f}", f"{small_seconds:.4f}", f"{large_seconds:.2f} for {large_count:,}"]


def _repeat_texts(texts: Sequence[str], count: int) -> list[str]:
    return [texts[index % len(texts)] for index in range(count)]


def _vectorise_function(function: Callable[[str], str]) -> Callable[[list[str]], list[str]]:
    return lambda texts: list(map(function, texts))


def _supply_replies(function: Callable[..., Any]) -> Callable[[list[str]], Any]:
    """Convert a function of prompts and replies to a function of prompts, with synthetic replies."""
    return lambda texts: function(texts, [f"I see. {text}" for text in reversed(texts)])


if __name__ == "__main__":
    main()
