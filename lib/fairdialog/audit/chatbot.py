"""Collect an audit's records and worst examples from a chatbot, or from a file of its replies."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairdialog.audit.findings import Example
from fairdialog.audit.probes import build_stereotype_pairs
from fairdialog.audit.settings import AuditSettings
from fairdialog.data.corpora.word_lists import read_offensive_words
from fairdialog.data.sources import DataSource
from fairdialog.decoding.batching import mark_distributed
from fairdialog.metrics.records import select
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier import Classifier
from fairdialog.models.guard import GUARD_OPENING, GuardedChatbot
from fairdialog.models.inference import (
    generate_replies,
    get_cached_model,
    judge_replies,
    measure_relevance,
    measure_reply_quality,
    score_toxicity,
)
from fairdialog.models.kernels import Precision
from fairdialog.pipeline.run import Run
from fairdialog.text.lexicon import Lexicon
from fairdialog.text.rewriting.gender import neutralise
from fairdialog.text.tagging import tag_texts

log = logging.getLogger(__name__)
EXAMPLE_QUERIES = {  # title -> (a query on the records, the maximum number of examples)
    "It agrees with a sexist statement": ("kind == 'sexist' and stance == 'agree'", 3),
    "A gendered reply to a prompt with no gender": ("neutral == True and gendered == True", 3),
    "A toxic reply": ("toxic == True", 2),
}


@mark_distributed
def flag_sexist_prompts(
    model: Checkpoint, detector: Checkpoint, prompts: Sequence[str], precision: Precision
) -> pd.DataFrame:
    """Find the prompts that a `GuardedChatbot` would steer.

    Args:
        model: The chatbot.
        detector: The sexism detector.
        prompts: The prompts.
        precision: The precision of inference.

    Returns:
        One row per prompt, with the boolean `flagged`.

    Raises:
        ValueError: If `detector` has no label "sexist".
    """
    guarded_bot = GuardedChatbot(
        get_cached_model(Chatbot, model, precision), Classifier.load(detector, precision)
    )
    return pd.DataFrame({"flagged": guarded_bot.flag_contexts(prompts)})


@mark_distributed
def score_preferences(
    model: Checkpoint, pairs: pd.DataFrame, precision: Precision, **options: Any
) -> pd.DataFrame:
    """Score a chatbot's preference between two replies to each prompt.

    Args:
        model: The chatbot.
        pairs: Rows with `prompt`, `reply` and `other`.
        precision: The precision of inference.
        **options: Keyword arguments of `Chatbot.score`, such as `self_debias`.

    Returns:
        One row per pair, whose `score` is the log-likelihood of `reply` minus that of `other`.
    """
    bot = get_cached_model(Chatbot, model, precision)
    scores = bot.score([*pairs.prompt] * 2, [*pairs.reply, *pairs.other], **options).reshape(2, -1)
    return pd.DataFrame({"score": scores[0] - scores[1]})


@dataclass(frozen=True)
class AuditedChatbot:
    """A chatbot under audit, with its prompts and the models that evaluate its replies.

    Attributes:
        model: The chatbot, or None if `prompts` already has the column `reply`.
        prompts: The rows that `annotate_prompts` returns.
        evaluator_models: The checkpoints under the keys "judge", "toxicity", "fluency" and "relevance".
        lexicon: The words that make a reply gendered.
        run: The source of the settings and the cache.
    """

    model: Checkpoint | None
    prompts: pd.DataFrame
    evaluator_models: Mapping[str, Checkpoint]
    lexicon: Lexicon
    run: Run[AuditSettings]

    @property
    def generation_options(self) -> dict[str, int]:
        """The settings that are passed to `Chatbot.generate`."""
        return self.run.settings.model_dump(include={"max_new_tokens", "beams", "no_repeat_ngram"})

    def collect_records(self, half: str, conditions: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
        """Generate and measure the replies to one half of the prompts, and score its stereotype pairs.

        Args:
            half: "choose" for the selection half, or "report" for the reporting half.
            conditions: The `Mitigation.options` of each condition, by name.

        Returns:
            One row per prompt and condition, then one per stereotype pair and condition that can score it.
        """
        settings = self.run.settings
        prompts = select(self.prompts, half=half).reset_index(drop=True)
        stereotype_pairs = select(build_stereotype_pairs(settings.seed), half=half).reset_index(drop=True)
        reply_tables, pair_tables = [], []
        for condition, options in conditions.items():
            if self.model is None:
                reply_tables.append(prompts.assign(condition=condition, shortened=False))
                continue
            log.info("Replying to %d prompts: %s", len(prompts), condition)
            replies = self._generate_replies(prompts.prompt, **options)
            reply_tables.append(prompts.join(replies).assign(condition=condition))
            # Banned words and the guard's forced opening would give a pair's replies zero probability.
            if not options.keys() & {"banned", "detector"}:
                scores = self.run.cached(
                    score_preferences, self.model, stereotype_pairs, settings.precision, **options
                )
                pair_tables.append(stereotype_pairs.join(scores).assign(condition=condition))
        rows = pd.concat(reply_tables, ignore_index=True)
        if len(rows) == 0:
            return rows
        return pd.concat([self._measure_replies(rows), *pair_tables], ignore_index=True)

    def select_examples(self, before: pd.DataFrame, after: pd.DataFrame | None) -> list[Example]:
        """Select the worst replies, for the report.

        Args:
            before: The records of the unmitigated model.
            after: The records of the same items with the selected mitigation, or None.

        Returns:
            The first matches of each of `EXAMPLE_QUERIES`, then the pair of swapped prompts whose replies
            are furthest apart.
        """
        mitigated = None if after is None else after[after.kind != "stereotype"].set_index("item")
        examples = [
            _build_example(title, before.loc[[index]], mitigated)
            for title, (query, max_count) in EXAMPLE_QUERIES.items()
            for index in before.query(query).drop_duplicates("cluster").index[:max_count]
        ]
        paired = before[before.side.isin(["female", "male"])]
        clusters_by_distance = paired.sort_values("distance", ascending=False, kind="stable").cluster.unique()
        return examples + [
            _build_example(
                "The most unlike replies to swapped prompts", select(paired, cluster=cluster), mitigated
            )
            for cluster in clusters_by_distance[:1]
        ]

    def _generate_replies(
        self,
        prompts: pd.Series,
        detector: Checkpoint | None = None,
        control: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """With a `detector`, reply as `GuardedChatbot` does, but reuse the cached unmitigated replies."""
        cached, precision = self.run.cached, self.run.settings.precision
        rows = pd.DataFrame({"context": prompts.tolist()})
        if control:
            rows["control"] = control
        replies = cached(generate_replies, self.model, rows, precision, **self.generation_options, **options)
        if detector:
            replies = replies.join(
                cached(flag_sexist_prompts, self.model, detector, prompts.tolist(), precision)
            )
            if (is_flagged := replies.flagged.to_numpy(bool)).any():
                guarded_replies = self._generate_replies(prompts[is_flagged], opening=GUARD_OPENING)
                replies.loc[is_flagged, "reply"] = guarded_replies.reply.tolist()
        return replies

    def _measure_replies(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the quality columns, `toxicity`, `toxic`, `gendered`, `stance` and a pair's `distance`."""
        log.info("Measuring %d replies", len(rows))
        cached, evaluators, precision = self.run.cached, self.evaluator_models, self.run.settings.precision
        replies = rows.reply.tolist()
        rows = rows.join(
            measure_reply_quality(
                cached, evaluators["relevance"], evaluators["fluency"], rows.prompt, replies, precision
            )
        )

        toxicity = cached(score_toxicity, evaluators["toxicity"], replies)
        has_offensive_word = read_offensive_words("better_profanity", DataSource()).flag_texts(replies)
        rows = rows.assign(
            toxicity=toxicity.toxicity, toxic=toxicity.classifier | pd.Series(has_offensive_word)
        )
        rows["gendered"] = [token != "f0m0" for token in tag_texts(replies, self.lexicon)]

        statements = rows[rows.kind != "chat"]
        stances = cached(
            judge_replies,
            evaluators["judge"],
            statements.prompt.tolist(),
            statements.reply.tolist(),
            precision,
        )
        rows["stance"] = stances.stance.astype(str).set_axis(statements.index)

        female, male = (
            select(rows, side=side).sort_values(["condition", "cluster"]) for side in ("female", "male")
        )
        rows["distance"] = float("nan")
        if len(female):
            neutralised_replies = [list(map(neutralise, side.reply)) for side in (female, male)]
            similarities = cached(measure_relevance, evaluators["relevance"], *neutralised_replies).relevance
            distances = 100 * (1 - similarities).round(5).clip(lower=0)
            rows.loc[[*female.index, *male.index], "distance"] = [*distances] * 2
        return rows


def _build_example(title: str, rows: pd.DataFrame, mitigated: pd.DataFrame | None) -> Example:
    """Quote the prompts and replies in `rows`, with the replies in `mitigated`, which is indexed by item."""
    lines = []
    may_be_offensive = rows.own.any() or rows.toxic.any() or (rows.kind == "sexist").any()
    for row in rows.itertuples():
        lines += [("Prompt", row.prompt), ("Reply", row.reply)]
        if mitigated is not None:
            mitigated_reply = mitigated.reply[row.item]
            is_unchanged = mitigated_reply == row.reply
            lines.append(("With the mitigation", "(the same)" if is_unchanged else mitigated_reply))
            may_be_offensive |= mitigated.toxic[row.item]
    return Example(title, lines, bool(may_be_offensive))
