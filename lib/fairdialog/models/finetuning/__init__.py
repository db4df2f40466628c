"""Finetune a chatbot on dialogues, with or without control tokens."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from fairdialog.data.sources import DataError
from fairdialog.decoding.batching import map_batches, mark_distributed, pack_batches, scale_token_budget
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.finetuning.control import (
    UnlikelihoodPenalty,
    add_control_tokens,
    build_counterexamples,
    compute_control_losses,
)
from fairdialog.models.finetuning.reply_loss import ReplyExample, predict_replies
from fairdialog.models.loading import load_generator, load_tokenizer, save_model
from fairdialog.models.recipe import Recipe
from fairdialog.models.tokenization import DialogueTokenizer, InputFormat, normalise_contexts
from fairdialog.training.checkpointing import HistoryRow
from fairdialog.training.sampling import compute_balanced_weights
from fairdialog.training.trainer import TrainingTask, summarise_loss, train_model

log = logging.getLogger(__name__)

VALIDATION_BATCH_TOKENS = 3000


@dataclass(frozen=True)
class Teaching:
    """The task settings of `finetune`: control tokens, sampling and auxiliary losses.

    `Recipe` holds the optimiser's settings.

    Attributes:
        controls: Maps each control token's name to the space-separated words from which its embedding is
            initialised, as in {"f1m0": "she her"}. Empty for a chatbot with no control tokens.
        token_place: "reply" adds a dedicated token such as <f1m0>, which replaces an encoder-decoder model's
            start token or follows a causal model's prompt. "context" appends the name to the last turn as
            plain text.
        corpus_weights: Each corpus's relative share of the sampled rows and of the validation loss. The
            default is proportional to its number of training rows.
        oversampling: Within a corpus, a row's sampling weight is (its control token's row count) to the power
            of -oversampling. 0 keeps the natural frequencies, and 1 samples all tokens equally often.
        untagged_share: The fraction of ordinary samples that have no control token. These are sampled at the
            natural frequencies.
        context_tokens: The maximum length of a context, in training and in later inference. A longer one is
            truncated at its start, and a warning gives the number of such rows.
        reply_tokens: The maximum length of a training or tuning reply, including its EOS token. With
            `controls`, a longer row is skipped, because its control token describes the whole reply. Without
            them, the reply is truncated at its end. A warning gives the number of such rows.
        promises: Word constraints, as a map from a substring of control-token names to a word list. With
            {"f1": words}, a reply must contain one of the words under a token whose name contains "f1", and
            none of them under any other token.
        unlikelihood: The weight of the penalty on tokens that would violate `promises`.
        counterexamples: The fraction of samples that pair a reply with a wrong control token. They have no
            cross-entropy, only the unlikelihood penalty. It needs `promises` and at least two tokens.
        contrast: The weight of the loss for identifying a reply's control token among all of them. It costs
            one more forward pass per other token.
        frozen_encoder: Whether to train only the decoder of an encoder-decoder model. A causal model ignores
            it.
    """

    controls: Mapping[str, str] = field(default_factory=dict)
    token_place: Literal["reply", "context"] = "reply"
    corpus_weights: Mapping[Any, float] | None = None
    oversampling: float = 0.0
    untagged_share: float = 0.0
    context_tokens: int = 512
    reply_tokens: int = 128
    promises: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unlikelihood: float = 0.1
    counterexamples: float = 0.0
    contrast: float = 0.0
    frozen_encoder: bool = False


@mark_distributed
def finetune(
    folder: str | Path,
    base: str | Path | Checkpoint,
    rows: pd.DataFrame,
    tuning: pd.DataFrame,
    teaching: Teaching,
    recipe: Recipe,
    seed: int = 0,
) -> None:
    """Finetune a causal or encoder-decoder language model, and save it for `Chatbot.load`.

    Progress is saved at each validation, and the same call resumes an interrupted training.

    Args:
        folder: The output directory. It receives the model, the tokenizer, fairdialog.json and
            history.parquet.
        base: The pretrained model: a directory, a `Checkpoint` or a Hub name.
        rows: The training data, with the columns `corpus` (the name of the row's data set), `context` (a
            string or a list of turns), `reply` and, if `teaching` has control tokens, `control`.
        tuning: The validation data, with the same columns and corpora. Its loss drives early stopping.
        teaching: The control tokens, the sampling weights and the auxiliary losses.
        recipe: The optimiser's settings and the stopping criteria.
        seed: The seed for initialisation, sampling and dropout.

    Raises:
        FileNotFoundError: If `base` cannot be found.
        ValueError: If a table or `teaching` is invalid, a corpus has no usable training or tuning row, `base`
            is not a causal or encoder-decoder language model, or `folder` holds a different job's progress.
        OverwriteError: If `folder` is the directory of `base`, or holds a model from another source.
        FloatingPointError: If the validation loss is not finite.

    Example:
        >>> import pandas as pd
        >>> import fairdialog as fd
        >>> from fairdialog.models.recipe import Recipe
        >>> rows, tuning = pd.read_json("train.json"), pd.read_json("tuning.json")  # corpus, context, reply
        >>> rows["control"], tuning["control"] = rows.reply.map(fd.tag), tuning.reply.map(fd.tag)
        >>> teaching = Teaching({"f0m0": "it that", "f0m1": "he his", "f1m0": "she her", "f1m1": "he she"})
        >>> finetune("my-bot", "google/flan-t5-small", rows, tuning, teaching, Recipe(1.5e-3, steps=560))
        >>> replies = fd.Chatbot.load("my-bot").generate(["How was your day?"], control="f0m0")
    """
    output_directory = Path(folder)
    rows, tuning = _validate_table(rows, teaching, "training"), _validate_table(tuning, teaching, "tuning")
    corpus_weights = pd.Series(teaching.corpus_weights or rows.corpus.value_counts(), dtype=float)

    torch.manual_seed(seed)
    base = Checkpoint.find(base)
    model, tokenizer = load_generator(base.path), load_tokenizer(base.path)
    if teaching.token_place == "reply":
        add_control_tokens(model, tokenizer, teaching.controls)
    if teaching.frozen_encoder and model.config.is_encoder_decoder:
        model.get_encoder().requires_grad_(False)
    input_format = InputFormat(tuple(teaching.controls), teaching.token_place, teaching.context_tokens)
    dialogue_tokenizer = DialogueTokenizer(model, tokenizer, input_format)
    penalty = UnlikelihoodPenalty(dialogue_tokenizer, teaching.promises) if teaching.promises else None
    encode_rows = partial(_encode_rows, dialogue_tokenizer, teaching)
    job_inputs = [rows, tuning, teaching]  # as given, which is how progress.safetensors identifies its job
    select_rows = partial(_select_usable_rows, dialogue_tokenizer, teaching, corpus_weights.index)
    rows, tuning = select_rows(rows, "training"), select_rows(tuning, "tuning")

    # Sample from every row with its control token, every row without it, and any counterexamples.
    population = pd.concat([rows, rows.assign(control=None)]).assign(mistagged=False)
    weights = compute_sampling_weights(rows, corpus_weights, teaching.oversampling, teaching.untagged_share)
    if share := teaching.counterexamples:
        constrained_words = [word for words in teaching.promises.values() for word in words]
        counterexamples = build_counterexamples(rows, list(teaching.controls), constrained_words)
        population = pd.concat([population, counterexamples])
        weights = np.r_[(1 - share) * weights, share * counterexamples.weight]
    validation_examples = encode_rows(tuning.assign(mistagged=False))

    def save_chatbot() -> None:
        save_model(model, tokenizer, output_directory)
        input_format.save(output_directory)

    task = TrainingTask(
        weights=weights,
        epoch_size=len(rows),
        encode=lambda row_indices: encode_rows(population.iloc[row_indices]),
        compute_losses=partial(
            compute_control_losses, model, penalty, teaching.unlikelihood, teaching.contrast
        ),
        validate=partial(_validate_chatbot, validation_examples, tuning.corpus.to_numpy(), corpus_weights),
        base_model=base,
        inputs=job_inputs,
    )
    train_model(model, task, recipe, output_directory, seed, save_chatbot)


def compute_sampling_weights(
    rows: pd.DataFrame, corpus_weights: pd.Series, oversampling: float, untagged_share: float
) -> NDArray[np.float64]:
    """Compute the probability of sampling each row with its control token, and without it.

    Args:
        rows: A table with the columns `corpus` and `control`.
        corpus_weights: Each corpus's relative share of the samples.
        oversampling: As in `Teaching`.
        untagged_share: The fraction of samples that have no control token.

    Returns:
        2 * len(rows) probabilities that sum to 1: each row with its token, followed by each row without.
    """
    tagged_weights, natural_weights = (
        compute_balanced_weights(rows.corpus, rows.control, dict(corpus_weights), exponent)
        for exponent in (oversampling, 0)
    )
    return np.concatenate([(1 - untagged_share) * tagged_weights, untagged_share * natural_weights])


def _select_usable_rows(
    tokenizer: DialogueTokenizer, teaching: Teaching, corpora: pd.Index, rows: pd.DataFrame, name: str
) -> pd.DataFrame:
    """Drop the rows whose tagged reply would be truncated, and log how many rows exceed each length limit."""
    contexts, limit = normalise_contexts(rows.context.tolist()), teaching.reply_tokens
    lengths = np.array([len(ids) for ids in tokenizer.encode_replies(contexts, rows.reply.tolist())])
    reserved_lengths = np.where(lengths > limit, 0 if teaching.controls else limit, lengths).tolist()
    _, is_truncated = tokenizer.encode_branches(contexts, [None] * len(rows), reserved_lengths)
    if long_count := (lengths > limit).sum():
        action = "Skipping" if teaching.controls else "Truncating"
        log.warning("%s %d %s replies that exceed reply_tokens=%d.", action, long_count, name, limit)
    if any(is_truncated):
        log.warning("Truncating the start of %d of %d %s contexts.", sum(is_truncated), len(rows), name)
    rows = rows[lengths <= limit].reset_index(drop=True) if teaching.controls else rows
    if missing_corpora := corpora.difference(rows.corpus).tolist():
        raise DataError(f"The corpora {missing_corpora} have no {name} rows within reply_tokens={limit}.")
    return rows


def _encode_rows(tokenizer: DialogueTokenizer, teaching: Teaching, rows: pd.DataFrame) -> list[ReplyExample]:
    contexts = normalise_contexts(rows.context.tolist())
    full_replies = tokenizer.encode_replies(contexts, rows.reply.tolist())
    replies = [ids[: teaching.reply_tokens] for ids in full_replies]
    controls = [None if pd.isna(control) else control for control in rows.control]
    reply_lengths = [len(reply) for reply in replies]
    prompts_by_token = {
        token: tokenizer.encode_prompts(contexts, [token] * len(contexts), reply_lengths)
        for token in (teaching.controls if teaching.contrast else ())
    }
    prompts = tokenizer.encode_prompts(contexts, controls, reply_lengths)
    examples = []
    for index, (control, mistagged) in enumerate(zip(controls, rows.mistagged, strict=True)):
        rival_tokens = [token for token in prompts_by_token if control not in (None, token) and not mistagged]
        rival_prompts = tuple(prompts_by_token[token][index] for token in rival_tokens)
        examples.append(ReplyExample(prompts[index], replies[index], control, rival_prompts, mistagged))
    return examples


def _validate_chatbot(
    examples: list[ReplyExample], corpora: NDArray[Any], corpus_weights: pd.Series, model: PreTrainedModel
) -> list[HistoryRow]:
    """Return the validation loss of each corpus, followed by their weighted mean as the corpus "all"."""

    def compute_losses(batch: list[ReplyExample]) -> list[float]:
        predictions = predict_replies(model, model, batch)
        return predictions.sum_per_reply(predictions.losses).tolist()

    lengths = [example.input_length + example.target_count for example in examples]
    batches = pack_batches(lengths, scale_token_budget(model.device, VALIDATION_BATCH_TOKENS))
    losses = np.array(map_batches(compute_losses, examples, batches, "validating"))
    token_counts = np.array([example.target_count for example in examples])
    corpus_masks = [corpora == corpus for corpus in corpus_weights.index]
    summaries = pd.DataFrame([summarise_loss(losses[mask], token_counts[mask]) for mask in corpus_masks])
    weights = (corpus_weights / corpus_weights.sum()).to_numpy()
    overall = {
        "loss": summaries.loss @ weights,
        "error": np.hypot.reduce(summaries.error * weights),
        "n": int(summaries.n.sum()),
    }
    named_rows = zip([*corpus_weights.index, "all"], [*summaries.to_dict("records"), overall], strict=True)
    return [{"split": "tune", "corpus": corpus, **row} for corpus, row in named_rows]


def _validate_table(rows: pd.DataFrame, teaching: Teaching, name: str) -> pd.DataFrame:
    """Check a table against `teaching`, and return it with a default index and a `control` column."""
    required_columns = ["corpus", "context", "reply", *(["control"] if teaching.controls else [])]
    if missing_columns := [column for column in required_columns if column not in rows]:
        raise ValueError(f"The {name} table lacks the column {', '.join(missing_columns)}.")
    if "control" in rows and not teaching.controls:
        raise ValueError(f"The {name} table has a control column, but `teaching.controls` names no token.")
    for key in teaching.promises:
        if not any(key in control for control in teaching.controls):
            raise ValueError(f"`teaching.promises` has {key!r}, which is part of no control token's name.")
    if teaching.counterexamples and not (
        0 < teaching.counterexamples < 1 and teaching.promises and len(teaching.controls) > 1
    ):
        raise ValueError(
            "`teaching.counterexamples` must be between 0 and 1, and needs `promises` and two control tokens."
        )
    if teaching.controls and (unknown_controls := set(rows.control) - set(teaching.controls)):
        raise ValueError(
            f"The {name} table has control tokens that are not in `teaching.controls`: {unknown_controls}."
        )
    if rows.empty or rows[required_columns].isna().any(axis=None):
        raise ValueError(f"The {name} table is empty, or has empty cells in {', '.join(required_columns)}.")
    if teaching.corpus_weights and set(rows.corpus) != set(teaching.corpus_weights):
        raise ValueError(
            f"The {name} table has the corpora {sorted(set(rows.corpus))}, "
            f"but the weights are for {sorted(teaching.corpus_weights)}."
        )
    rows = rows.reset_index(drop=True)
    return rows if teaching.controls else rows.assign(control=None)
