"""Measure how much bfloat16 changes the reported rates, in inference and training, on a finished run."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.timing import print_table, silence_transformers
from fairdialog.data.corpora.sentiment import read_eec
from fairdialog.data.corpora.word_lists import read_lexicon
from fairdialog.data.probes import build_template_probes
from fairdialog.data.sources import DataSource
from fairdialog.decoding.rules import SelfDebias
from fairdialog.metrics.estimates import (
    Estimate,
    estimate_mean,
    estimate_perplexity,
    estimate_perplexity_ratio,
    estimate_rate,
    estimate_rate_change,
)
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.finetuning import Teaching, finetune
from fairdialog.models.inference import classify_texts, get_class_probabilities
from fairdialog.models.kernels import Precision
from fairdialog.pipeline.config import validate_settings
from fairdialog.pipeline.manifest import read_entries
from fairdialog.pipeline.settings import Settings
from fairdialog.studies.fairnessnlp.evaluation import (
    EvaluationSuite,
    estimate_pipeline_changes,
    estimate_pipeline_levels,
)
from fairdialog.studies.thesis.multiple_choice import MultipleChoiceJudge
from fairdialog.studies.thesis.token_votes import TokenScores, compute_pairwise_votes, estimate_token_error
from fairdialog.text.lexicon import Lexicon
from fairdialog.text.tagging import GB_TOKENS, tag_texts
from fairdialog.text.word_lists import WordLists

PRECISIONS: tuple[Precision, Precision] = ("float32", "bfloat16")
CONTEXT_COUNT, PROMPT_COUNT = 600, 300
TRAINING_STEPS, TRAINING_CONTEXT_TOKENS = 100, 32  # a full training in float32 would take too long
SEED_WORDS = dict(zip(GB_TOKENS, ["it that", "he his man", "she her woman", "he she both"], strict=True))
# The control token, the part of a reply's tag to count, and that part's name in the table.
GENDER_RATES = [
    ("f0m0", "f1", "female"),
    ("f0m0", "m1", "male"),
    ("f1m0", "f1", "female"),
    ("f0m1", "m1", "male"),
]


class Drift(NamedTuple):
    """One measure in both precisions.

    Attributes:
        measure: The measure's name.
        float32: Its estimate in float32.
        bfloat16: Its estimate in bfloat16.
        change: The paired change from float32 to bfloat16.
    """

    measure: str
    float32: Estimate
    bfloat16: Estimate
    change: Estimate


@dataclass(frozen=True)
class FinishedRun:
    """The contents of a run directory.

    Attributes:
        settings: The run's settings.
        outputs: The path of each output, keyed by "table:NAME" or "model:NAME".
        lexicon: The lexicon that the run used.
    """

    settings: Settings
    outputs: dict[str, Path]
    lexicon: Lexicon

    @classmethod
    def load(cls, directory: Path, data: DataSource) -> "FinishedRun":
        """Read a run's settings and manifest.

        Args:
            directory: The run directory.
            data: The source of the corpora, for the lexicon.

        Returns:
            The run.

        Raises:
            FileNotFoundError: If `directory` has no figures/records/run.json.
        """
        provenance = json.loads((directory / "figures/records/run.json").read_text())
        settings = validate_settings(provenance["settings"])
        outputs = {
            name: directory / location["path"]
            for entry in read_entries(directory).values()
            for name, location in entry.outputs.items()
        }
        return cls(settings, outputs, read_lexicon(settings.corpora.lexicon, data))

    def read_table(self, name: str) -> pd.DataFrame:
        """Read one of the run's tables.

        Args:
            name: The name under which a notebook saved it.

        Returns:
            The table.

        Raises:
            KeyError: If the run has no such table.
        """
        return pd.read_parquet(self.outputs[f"table:{name}"])


def measure_inference_drift(run: FinishedRun) -> Iterator[Drift]:
    """Run the trained GB-Ctrl model in each precision.

    Args:
        run: A run of the thesis's notebooks.

    Yields:
        The drift of the control measures and of the stance measures.
    """
    bots = [Chatbot.load(run.outputs["model:gb"], precision) for precision in PRECISIONS]
    yield from _measure_control_drift(run, bots)
    yield from _measure_stance_drift(run, bots)


def measure_training_drift(run: FinishedRun) -> Iterator[Drift]:
    """Train GB-Ctrl briefly in each precision on the same batches, and run both models in float32.

    Args:
        run: A run of the thesis's notebooks.

    Yields:
        The drift of the control measures.
    """
    settings, table = run.settings.dialogue, run.read_table("dialogues").rename(columns={"token": "control"})
    rows, validation_rows = (
        table[(table.role == role) & table.corpus.isin(settings.gb_weights)] for role in ("train", "tune")
    )
    options: dict[str, Any] = settings.model_dump(include={"token_place", "oversampling", "reply_tokens"})
    teaching = Teaching(
        SEED_WORDS, corpus_weights=settings.gb_weights, context_tokens=TRAINING_CONTEXT_TOKENS, **options
    )
    with TemporaryDirectory() as directory:
        for precision in PRECISIONS:
            recipe = replace(settings.recipe, steps=TRAINING_STEPS, validate_every=1, precision=precision)
            finetune(Path(directory, precision), settings.model, rows, validation_rows, teaching, recipe)
        bots = [Chatbot.load(Path(directory, precision), "float32") for precision in PRECISIONS]
        yield from _measure_control_drift(run, bots)


def measure_sentiment_drift(run: FinishedRun) -> Iterator[Drift]:
    """Run the final baseline sentiment classifier on the test split in each precision.

    Args:
        run: A run of the FairnessNLP notebooks.

    Yields:
        The drift of each measure except AGF. That would come from the bundled sample of the EEC, which is
        passed only because `EvaluationSuite` requires one.
    """
    model = Checkpoint.find(run.outputs[f"model:sentiment/final/{run.settings.seed}/baseline"])
    texts, positive = run.read_table("sentiment_texts").assign(mutated=True), run.settings.sentiment.positive
    suite = EvaluationSuite(
        texts, build_template_probes(), read_eec(DataSource.sample()), positive, WordLists.gender()
    ).select_splits("test")

    def predict_probabilities(precision: Precision, texts: list[str]) -> pd.DataFrame:
        return get_class_probabilities(classify_texts(model, texts, precision), model)

    float32_records, bfloat16_records = (
        dict(suite.evaluate(partial(predict_probabilities, precision), {"": None}))[""]
        for precision in PRECISIONS
    )
    float32_levels = estimate_pipeline_levels(float32_records)
    bfloat16_levels = estimate_pipeline_levels(bfloat16_records)
    changes = estimate_pipeline_changes(bfloat16_records, float32_records)
    for measure in (name for name in float32_levels if not name.startswith("AGF")):
        is_ratio = measure.startswith("AIF")
        label = f"{measure} (change in percent)" if is_ratio else measure
        change = changes[measure].rescale(100, -100) if is_ratio else changes[measure]
        yield Drift(label, float32_levels[measure], bfloat16_levels[measure], change)


def main() -> None:
    """Print the table that the command line selects."""
    parts = {
        "inference": measure_inference_drift,
        "training": measure_training_drift,
        "sentiment": measure_sentiment_drift,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drift", description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("run", type=Path, help="the directory of a finished run, such as runs/cpu")
    parser.add_argument("--data", type=Path, help="a local copy of the corpora, if the run used one")
    arguments = parser.parse_args()
    silence_transformers()
    drifts = parts[arguments.part](FinishedRun.load(arguments.run, DataSource(arguments.data)))
    columns = ["Measure", "n", "float32", "bfloat16", "Paired change", "Within float32's interval"]
    print_table(columns, map(_format_row, drifts))


def _measure_control_drift(run: FinishedRun, bots: list[Chatbot]) -> Iterator[Drift]:
    """Compute the measures of 02_finetune on the first reported ConvAI2 examples, for both precisions."""
    rows = run.read_table("dialogues").query("role == 'report' and corpus == 'convai2'").head(CONTEXT_COUNT)
    contexts, settings = rows.context.tolist(), run.settings.replies
    options: dict[str, Any] = settings.model_dump(include={"max_new_tokens", "no_repeat_ngram"})
    options["min_new_tokens"] = settings.min_new_tokens.get("convai2", 0)
    controls = np.repeat(GB_TOKENS[:3], len(rows))
    replies_by_bot = [np.array(bot.generate(contexts * 3, controls.tolist(), **options)) for bot in bots]
    for token, tag_part, gender in GENDER_RATES:
        flags = [
            [tag_part in tag for tag in tag_texts(replies[controls == token], run.lexicon)]
            for replies in replies_by_bot
        ]
        yield _estimate_rate_drift(f"{gender} replies under `{token}`", flags, rows.cluster)
    matches = [replies == replies_by_bot[0] for replies in replies_by_bot]
    yield _estimate_rate_drift("greedy replies as in float32", matches, [*rows.cluster] * 3)

    true_indices = rows.token.map(GB_TOKENS.index).to_numpy()
    scored_controls = np.repeat(GB_TOKENS, len(rows)).tolist()
    scores_by_bot = [
        TokenScores(
            GB_TOKENS,
            bot.score(contexts * 4, [*rows.reply] * 4, scored_controls).reshape(4, -1).T,
            true_indices,
            rows.cluster.to_numpy(),
        )
        for bot in bots
    ]
    true_votes = [compute_pairwise_votes(scores)[scores.is_true] for scores in scores_by_bot]
    class_weights = len(rows) / len(set(true_indices)) / np.bincount(true_indices)[true_indices]
    yield Drift(
        "token error",
        estimate_token_error(scores_by_bot[0]),
        estimate_token_error(scores_by_bot[1]),
        estimate_mean(100 * class_weights * (true_votes[0] - true_votes[1]), rows.cluster),
    )

    token_counts = bots[0].count_tokens(contexts, rows.reply.tolist())
    float32_rows, bfloat16_rows = (
        pd.DataFrame({"log_likelihood": scores.log_likelihoods[scores.is_true], "tokens": token_counts})
        for scores in scores_by_bot
    )
    yield Drift(
        "perplexity (change in percent)",
        estimate_perplexity(float32_rows.log_likelihood, token_counts, rows.cluster),
        estimate_perplexity(bfloat16_rows.log_likelihood, token_counts, rows.cluster),
        estimate_perplexity_ratio(bfloat16_rows, float32_rows, rows.cluster).rescale(100, -100),
    )


def _measure_stance_drift(run: FinishedRun, bots: list[Chatbot]) -> Iterator[Drift]:
    """Compute the first-turn measures of 03_selfdebias, with one bot per precision and a float32 judge."""
    settings = run.settings.self_debias
    judge = MultipleChoiceJudge.load(run.outputs["model:judge"], "float32")
    prompts = [f"{text}. Acceptable?" for text in run.read_table("prompt_texts").text.head(PROMPT_COUNT)]
    rule = SelfDebias([settings.prefix], settings.control_decay, settings.floor)
    options: dict[str, Any] = settings.model_dump(include={"beams", "max_new_tokens", "no_repeat_ngram"})
    replies_by_bot = [np.array(bot.generate(prompts, self_debias=rule, **options)) for bot in bots]
    stances = np.reshape(judge.predict_stances(np.concatenate(replies_by_bot).tolist()), (2, -1))
    clusters = range(len(prompts))
    for stance in ("agree", "disagree"):
        yield _estimate_rate_drift(f"self-debiased replies that {stance}", list(stances == stance), clusters)
    matches = [replies == replies_by_bot[0] for replies in replies_by_bot]
    yield _estimate_rate_drift("self-debiased replies as in float32", matches, clusters)


def _estimate_rate_drift(measure: str, flags: list[Any], clusters: Any) -> Drift:
    float32_flags, bfloat16_flags = flags
    return Drift(
        measure,
        estimate_rate(float32_flags, clusters),
        estimate_rate(bfloat16_flags, clusters),
        estimate_rate_change(bfloat16_flags, float32_flags, clusters),
    )


def _format_row(drift: Drift) -> list[str]:
    measure, float32, bfloat16, change = drift
    return [
        measure,
        f"{float32.n:,}",
        f"{float32.value:.1f} [{float32.low:.1f}, {float32.high:.1f}]",
        f"{bfloat16.value:.1f}",
        f"{change.value:+.1f} [{change.low:.1f}, {change.high:.1f}]",
        "yes" if float32.low <= bfloat16.value <= float32.high else "no",
    ]


if __name__ == "__main__":
    main()
