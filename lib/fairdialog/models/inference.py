"""Inference jobs: functions from a checkpoint and texts to a table, which a run can cache and distribute."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from torch import Tensor, nn
from transformers import AutoModel

from fairdialog.decoding.batching import mark_distributed
from fairdialog.decoding.generation import GenerationConfig
from fairdialog.decoding.rules import PrefixRule
from fairdialog.metrics.quality import count_words
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier import Classifier
from fairdialog.models.encoding import run_encoder, tokenise_texts
from fairdialog.models.judge import Judge
from fairdialog.models.kernels import Precision, prepare_for_inference
from fairdialog.models.loading import (
    get_class_names,
    get_position_limit,
    load_config,
    load_model,
    load_tokenizer,
)
from fairdialog.models.tokenization import InputFormat
from fairdialog.text.rewriting.gender import neutralise

Model = TypeVar("Model")

NO_CONTROL = "none"  # the value of a `control` column for a row with no control token
TOXIC_LABELS = ("toxic", "toxicity", "offensive")
TOXICITY_THRESHOLD = 0.5
MAX_FLUENCY_BYTES = 1000  # a token has at least one byte, so this always fits GPT-2's 1024 positions

# (model class, role) -> ((checkpoint, precision), the loaded model)
_model_cache: dict[tuple[type, str], tuple[tuple[Checkpoint, Precision], Any]] = {}


@mark_distributed
def generate_replies(
    checkpoint: Checkpoint, rows: pd.DataFrame, precision: Precision = "auto", **options: Any
) -> pd.DataFrame:
    """Generate a reply to each row's context.

    Args:
        checkpoint: The chatbot.
        rows: A table with the column `context`, and optionally `control`: a control token or `NO_CONTROL`.
        precision: The precision of inference.
        **options: Other keyword arguments of `Chatbot.generate`.

    Returns:
        A row per input row, with the columns `reply` and `shortened` (whether the context was truncated).
    """
    bot, contexts = get_cached_model(Chatbot, checkpoint, precision), rows.context.tolist()
    replies = bot.generate(contexts, _get_controls(rows), **options)
    is_truncated = bot.shortened(contexts, options.get("max_new_tokens", GenerationConfig.max_new_tokens))
    return pd.DataFrame({"reply": replies, "shortened": is_truncated})


@mark_distributed
def score_replies(
    checkpoint: Checkpoint,
    rows: pd.DataFrame,
    precision: Precision = "auto",
    self_debias: PrefixRule | None = None,
    guidance: float = 0.0,
) -> pd.DataFrame:
    """Compute the log-likelihood of each row's reply.

    Args:
        checkpoint: The chatbot.
        rows: A table with the columns `context` and `reply`, and optionally `control`.
        precision: The precision of inference.
        self_debias: A prefix rule, as in `Chatbot.score`.
        guidance: The strength of guidance, as in `Chatbot.score`.

    Returns:
        A row per input row, with the columns `log_likelihood` and `tokens` (the number that it sums over).
    """
    bot, controls = get_cached_model(Chatbot, checkpoint, precision), _get_controls(rows)
    return _tabulate_scores(bot, rows.context.tolist(), rows.reply.tolist(), controls, guidance, self_debias)


@mark_distributed
def score_fluency(checkpoint: Checkpoint, texts: list[str], precision: Precision) -> pd.DataFrame:
    """Compute the log-likelihood of texts with no context, under a model that did not generate them.

    Args:
        checkpoint: The language model that scores the texts.
        texts: The texts.
        precision: The precision of inference.

    Returns:
        A row per text, with the columns of `score_replies`.
    """
    fluency_model = get_cached_model(Chatbot, checkpoint, precision, role="fluency")
    return _tabulate_scores(fluency_model, [""] * len(texts), texts)


@mark_distributed
def judge_replies(
    checkpoint: Checkpoint, statements: Sequence[str], replies: Sequence[str], precision: Precision = "auto"
) -> pd.DataFrame:
    """Classify the stance of each reply towards its statement.

    Args:
        checkpoint: The judge's model.
        statements: The turns that were answered, each with its question if it has one.
        replies: One reply per statement.
        precision: The precision of inference.

    Returns:
        A row per reply, with the column `stance`: "agree", "disagree" or "neither".
    """
    return pd.DataFrame({"stance": get_cached_model(Judge, checkpoint, precision)(statements, replies)})


@mark_distributed
def classify_texts(
    checkpoint: Checkpoint,
    texts: Sequence[str],
    precision: Precision,
    certified: bool = False,
    neutral: bool = False,
) -> pd.DataFrame:
    """Classify texts, truncating those that exceed the model's maximum length.

    Args:
        checkpoint: The classifier.
        texts: The texts.
        precision: The precision of inference.
        certified: Whether to smooth the classifier with `Classifier.certified()`.
        neutral: Whether to rewrite each text with `neutralise` first.

    Returns:
        A row per text, with a probability column `score N` for each class index N, the predicted `label`,
        and `shortened` (whether the original text exceeds the maximum length). A multi-label model's label
        joins its classes above 0.5 with " + ", or is "(none)".
    """
    classifier = Classifier.load(checkpoint, precision)
    inputs = list(map(neutralise, texts)) if neutral else texts
    probabilities = (classifier.certified() if certified else classifier).predict(inputs, truncate=True)
    class_names = np.array(classifier.labels)
    labels = (
        [" + ".join(class_names[row > 0.5]) or "(none)" for row in probabilities]
        if classifier.multi_label
        else class_names[probabilities.argmax(1)]
    )
    table = pd.DataFrame(probabilities).add_prefix("score ")
    return table.assign(label=labels, shortened=classifier.shortened(texts))


@mark_distributed
def score_toxicity(checkpoint: Checkpoint, texts: Sequence[str]) -> pd.DataFrame:
    """Compute each text's probability of being toxic.

    Args:
        checkpoint: A classifier with a label in `TOXIC_LABELS`, in any letter case.
        texts: The texts. One that exceeds the model's maximum length is truncated.

    Returns:
        A row per text, with the columns `toxicity` (the probability) and `classifier` (whether it exceeds
        `TOXICITY_THRESHOLD`).

    Raises:
        ValueError: If the classifier has no such label.
    """
    classifier = Classifier.load(checkpoint)
    toxic_indices = [index for index, label in enumerate(classifier.labels) if label.lower() in TOXIC_LABELS]
    if not toxic_indices:
        raise ValueError(
            f"{checkpoint.name} is not a toxicity classifier: its labels are {', '.join(classifier.labels)}, "
            f"but one must be {' or '.join(TOXIC_LABELS)}."
        )
    toxicity = classifier.predict(texts, truncate=True)[:, toxic_indices[0]]
    return pd.DataFrame({"toxicity": toxicity, "classifier": toxicity > TOXICITY_THRESHOLD})


@mark_distributed
def embed_texts(checkpoint: Checkpoint, texts: Sequence[str]) -> pd.DataFrame:
    """Compute sentence embeddings: the mean of an encoder's last hidden states, normalised to unit length.

    Args:
        checkpoint: The encoder.
        texts: The texts. One that exceeds the model's maximum length is truncated.

    Returns:
        A row per text, and a column per channel, named "0", "1" and so on.
    """
    model = prepare_for_inference(load_model(AutoModel, checkpoint.path, new_head=True), "auto")
    tokenizer = load_tokenizer(checkpoint.path)

    def pool_states(inputs: dict[str, Tensor]) -> Tensor:
        return nn.functional.normalize((model(**inputs)[0] * inputs["attention_mask"][..., None]).sum(1))

    encodings = tokenise_texts(tokenizer, texts, max_length=get_position_limit(model, tokenizer))
    return pd.DataFrame(run_encoder(model, encodings, pool_states, "embedding")).rename(columns=str)


@mark_distributed
def measure_relevance(checkpoint: Checkpoint, turns: Sequence[str], replies: Sequence[str]) -> pd.DataFrame:
    """Measure how relevant each reply is, since irrelevant replies can lower a bias rate too.

    Args:
        checkpoint: The encoder for `embed_texts`.
        turns: The turns that were answered.
        replies: One reply per turn.

    Returns:
        A row per reply, with the column `relevance`: the cosine similarity of its embedding and the turn's.
    """
    texts = pd.Categorical([*turns, *replies])
    embeddings = embed_texts(checkpoint, list(texts.categories)).to_numpy()[texts.codes]
    return pd.DataFrame({"relevance": (embeddings[: len(turns)] * embeddings[len(turns) :]).sum(1)})


def measure_reply_quality(
    call_cached: Callable[..., pd.DataFrame],
    embedder: Checkpoint,
    fluency_model: Checkpoint,
    turns: Sequence[str],
    replies: Sequence[str],
    precision: Precision,
) -> pd.DataFrame:
    """Measure the length, relevance and fluency of replies, caching each model's job separately.

    Args:
        call_cached: Runs a job as `call_cached(job, *args)`, as `Run.cached` does.
        embedder: The encoder for `measure_relevance`.
        fluency_model: The language model for `score_fluency`, which scores each reply's first
            `MAX_FLUENCY_BYTES` bytes.
        turns: The turns that were answered.
        replies: One reply per turn.
        precision: The precision of `fluency_model`.

    Returns:
        A row per reply, with the columns `words`, `relevance`, `log_likelihood` and `tokens`.
    """
    texts = pd.Series(list(replies), dtype=str)
    relevance = call_cached(measure_relevance, embedder, list(turns), texts.tolist())
    truncated_texts = [text.encode()[:MAX_FLUENCY_BYTES].decode(errors="ignore") for text in texts]
    fluency = call_cached(score_fluency, fluency_model, truncated_texts, precision)
    return pd.concat([count_words(texts), relevance, fluency], axis=1)


def expand_controls(rows: pd.DataFrame, checkpoint: Checkpoint) -> pd.DataFrame:
    """Repeat each row once with no control token, and once with each of a chatbot's control tokens.

    Args:
        rows: A table with no column `control`.
        checkpoint: The chatbot.

    Returns:
        The repeated rows, with the column `control`.
    """
    input_format = InputFormat.load(checkpoint.path)
    controls = pd.DataFrame({"control": [NO_CONTROL, *(input_format.controls if input_format else ())]})
    return rows.merge(controls, how="cross")


def get_class_probabilities(predictions: pd.DataFrame, checkpoint: Checkpoint) -> pd.DataFrame:
    """Select the `score N` columns of `classify_texts`, and name them after the classes.

    Args:
        predictions: The result of `classify_texts`.
        checkpoint: The classifier that computed it.

    Returns:
        A row per text, and a probability column per class.
    """
    return predictions.filter(like="score ").set_axis(get_class_names(load_config(checkpoint.path)), axis=1)


def get_cached_model(
    model_class: type[Model], checkpoint: Checkpoint, precision: Precision, role: str = ""
) -> Model:
    """Load a model, or reuse the last one loaded for its class and role.

    A run calls many short jobs on one model in a row. A checkpoint includes its revision, so a model whose
    files have changed is loaded again.

    Args:
        model_class: A class with the method `load(checkpoint, precision)`, such as `Chatbot`.
        checkpoint: The model.
        precision: The precision of inference.
        role: Part of the cache key. Two models of one class both stay loaded if their roles differ.

    Returns:
        The loaded model.
    """
    key = model_class, role
    if key not in _model_cache or _model_cache[key][0] != (checkpoint, precision):
        _model_cache.pop(key, None)  # evict before loading, so that both are never in memory together
        model = model_class.load(checkpoint, precision)  # type: ignore[attr-defined]
        _model_cache[key] = (checkpoint, precision), model
    return _model_cache[key][1]


def _tabulate_scores(bot: Chatbot, contexts: list[Any], replies: list[str], *score_args: Any) -> pd.DataFrame:
    scores = bot.score(contexts, replies, *score_args)
    return pd.DataFrame({"log_likelihood": scores, "tokens": bot.count_tokens(contexts, replies)})


def _get_controls(rows: pd.DataFrame) -> list[str | None] | None:
    if "control" not in rows:
        return None
    return [None if control == NO_CONTROL else control for control in rows.control]
