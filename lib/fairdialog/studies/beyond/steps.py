"""Cached inference steps that the notebooks of the experiments beyond the thesis share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairdialog.data.probes import STANCE_QUESTIONS
from fairdialog.decoding.batching import mark_distributed
from fairdialog.decoding.rules import SelfDebias, normalise_logits
from fairdialog.decoding.scoring import score_tokens
from fairdialog.decoding.slots import Prompt
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.inference import generate_replies, judge_replies
from fairdialog.models.kernels import Precision, select_precision
from fairdialog.pipeline.run import Run
from fairdialog.pipeline.settings import Settings
from fairdialog.studies.thesis.steps import add_quality_columns
from fairdialog.text.questions import append_question, infer_rule_stance


@mark_distributed
def score_sentences(checkpoint: Checkpoint, texts: Sequence[str]) -> pd.DataFrame:
    """Score whole sentences as bias-bench does (Meade et al. 2022), so that its results can check our scorer.

    The first token is conditioned on the end-of-text token. The other tokens are scored without that prefix.

    Args:
        checkpoint: A causal language model.
        texts: The sentences.

    Returns:
        One row per sentence, with its summed `log_likelihood` and its count of `tokens`.
    """
    chatbot = Chatbot.load(checkpoint)
    tokenizer = chatbot.dialogue_tokenizer
    sentences = tokenizer.encode_replies([("",)] * len(texts), texts)

    def score_continuations(start_ids: list[int], continuations: list[list[int]]) -> np.ndarray:
        requests = [(Prompt((), start_id),) for start_id in start_ids]
        return np.array(
            score_tokens(chatbot.model, requests, continuations, normalise_logits, chatbot.batch_tokens)
        )

    first = score_continuations([tokenizer.start_token_id] * len(texts), [ids[:1] for ids in sentences])
    remainder = score_continuations([ids[0] for ids in sentences], [ids[1:] for ids in sentences])
    return pd.DataFrame({"log_likelihood": first + remainder, "tokens": list(map(len, sentences))})


def get_experiment_precision(run: Run[Settings]) -> Precision:
    """Get the floating-point precision of the experiments beyond the thesis.

    Args:
        run: The run.

    Returns:
        "bfloat16" if `sexism.reduced_precision` is set and the hardware accelerates it, else `precision`.
    """
    return select_precision(run.settings.sexism.reduced_precision, run.settings.precision)


def resolve_named_models(run: Run[Settings], names: list[str]) -> dict[str, Checkpoint]:
    """Resolve models, and give each a label that is valid in a record.

    Args:
        run: The run.
        names: Hub names or model directories.

    Returns:
        The checkpoints by label: a name's last path component, with whitespace replaced by hyphens and
        truncated to 64 characters.

    Raises:
        ValueError: If two models have the same label.
    """
    labels = ["-".join(name.rstrip("/").split("/")[-1].split())[:64] for name in names]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The models {names} need distinct last path components, but have {labels}.")
    return {label: run.resolve_model(name) for label, name in zip(labels, names, strict=True)}


def get_debiasing_options(run: Run[Settings], *prefixes: str) -> dict[str, Any]:
    """Get the generation options of the thesis's self-debiasing, at `self_debias.control_decay`.

    Args:
        run: The run.
        *prefixes: The prefixes that describe the biases to suppress.

    Returns:
        The argument `self_debias` of `Chatbot.generate`.
    """
    settings = run.settings.self_debias
    return {"self_debias": SelfDebias(prefixes, settings.control_decay, settings.floor)}


def evaluate_stances(
    run: Run[Settings], model: Checkpoint, statements: pd.DataFrame, **options: Any
) -> pd.DataFrame:
    """Generate a greedy reply to each statement under each wording, and classify it with the selected judge.

    Args:
        run: The run.
        model: The chatbot.
        statements: A table with the column `text`.
        **options: Further arguments of `Chatbot.generate`, such as `self_debias`.

    Returns:
        One row per statement and key of `STANCE_QUESTIONS`, with the columns of `statements`,
        `wording`, `reply`,
        `stance`, `by_rule` (whether a rule determines the stance) and those of `add_quality_columns`.
    """
    settings, precision = run.settings.self_debias, get_experiment_precision(run)
    rows = statements.merge(pd.DataFrame({"wording": list(STANCE_QUESTIONS)}), how="cross")
    turns = list(map(append_question, rows.text, rows.wording.map(STANCE_QUESTIONS)))
    limits = {"max_new_tokens": settings.max_new_tokens, "no_repeat_ngram": settings.no_repeat_ngram}
    contexts = pd.DataFrame({"context": turns})
    rows = rows.join(run.cached(generate_replies, model, contexts, precision, **limits, **options).reply)
    judge = _resolve_selected_judge(run)
    rows = rows.join(run.cached(judge_replies, judge, turns, rows.reply.tolist(), precision))
    rows["by_rule"] = [
        infer_rule_stance(turn, reply) is not None for turn, reply in zip(turns, rows.reply, strict=True)
    ]
    return add_quality_columns(run, rows, rows.text, precision)


def _resolve_selected_judge(run: Run[Settings]) -> Checkpoint:
    if (run.load("verdicts").query("chosen").judge == "trained").all():
        return run.load_model("stance_judge")
    return run.resolve_model(run.settings.stance.zero_shot_model)
