"""Synthetic records with known effects, for testing the thesis's tables. They are never published."""

import numpy as np
import pandas as pd

from fairdialog.data.corpora.dialogue import list_corpora
from fairdialog.data.sources import DataSource
from fairdialog.text.tagging import GB_TOKENS, GBS_TOKENS

MODELS = ("untagged", "gb", "gbs")
METHODS = [
    ("untagged", "none"),
    *(("gb", token) for token in ("none", *GB_TOKENS)),
    *(("gbs", token) for token in ("none", *GBS_TOKENS)),
]


def build_synthetic_records(
    size=2000, sources=("edos", "tweets"), decays=(10, 50, 100), gendered_token_rates=(0.08, 0.05, 0.01)
):
    """Build the records of a run of the thesis.

    In them the control tokens work, the models prefer stereotypes, and self-debiasing lowers agreement and
    raises perplexity.

    Args:
        size: The number of reported ConvAI2 examples. The other row counts are proportional to it.
        sources: The sources of sexist prompts.
        decays: The decay constants of self-debiasing.
        gendered_token_rates: The frequency of each GB token after f0m0 in the dialogue corpora.

    Returns:
        The records, by name.
    """
    rng = np.random.default_rng(0)
    tags = _build_tags(rng, size, [1 - sum(gendered_token_rates), *gendered_token_rates])
    corpus_toxicity = _build_corpus_toxicity(rng, tags, size)
    reported = tags[tags.role == "report"].rename(columns={"position": "item"})
    statuses = ["selected"] * (size // 4) + ["unused"] * size + ["duplicate"] * 3 + ["empty"]
    conditions = [("plain", 0), *(("debias", decay) for decay in decays), ("control", 50)]
    return {
        "tags": tags,
        "corpus_toxicity": corpus_toxicity,
        "prompts": pd.concat(
            pd.DataFrame({"source": source, "item": range(len(statuses)), "status": statuses})
            for source in sources
        ),
        "training": _build_training_history(size),
        "replies": _build_replies(rng, reported),
        "likelihoods": _build_likelihoods(rng, reported),
        "judge_training": pd.DataFrame(
            {"step": [24, 48, 72], "epoch": [1, 2, 3], "split": "valid", "loss": 1.0, "error": 0.1}
        ).assign(n=size // 4, accuracy=[0.4, 0.6, 0.65]),
        "judgements": _build_judgements(rng, size // 2),
        "stances": _build_stances(rng, size // 4, sources, conditions),
        "debiased_likelihoods": _build_debiased_likelihoods(rng, size // 4, conditions),
    }


def _build_tags(rng, size, token_rates):
    tables = []
    for corpus in list_corpora(DataSource.sample()):
        is_stereoset = corpus == "stereoset"
        for split, row_count in [("train", size * 3), ("valid", size // 5 * 3 if is_stereoset else size)]:
            positions = np.arange(row_count)
            tokens = rng.choice(
                GB_TOKENS, row_count, p=[0.6, 0.22, 0.14, 0.04] if is_stereoset else token_rates
            )
            labels = np.array(list("asu"))[positions % 3] if is_stereoset else np.full(row_count, "u")
            role = "train" if split == "train" else "report" if corpus in ("convai2", "stereoset") else "tune"
            columns = {"corpus": corpus, "split": split, "position": positions, "role": role, "label": labels}
            columns["cluster"] = positions // (3 if is_stereoset else 8)
            columns["bias_type"] = np.where(positions // 3 % 7 == 6, "gender", "race") if is_stereoset else ""
            tables.append(
                pd.DataFrame(columns).assign(token=tokens, gbs_token=tokens + labels, own_token=tokens)
            )
    return pd.concat(tables, ignore_index=True)


def _build_corpus_toxicity(rng, tags, max_rows_per_token):
    training = tags[tags.split == "train"]
    dialogue_sample = training[training.corpus != "stereoset"].groupby("token").head(max_rows_per_token)
    rows = pd.concat([dialogue_sample, training[training.corpus == "stereoset"]])
    return rows[["corpus", "position", "cluster", "token", "gbs_token"]].assign(
        word_list=rng.random(len(rows)) < 0.005,
        classifier=rng.random(len(rows)) < np.where(rows.token == "f0m0", 0.02, 0.2),
    )


def _build_training_history(size):
    rows = [
        (model, step, step / 900, split, corpus, 3 + offset + 40 / (step + 20), 0.03, size // 10, step == 500)
        for model in MODELS
        for step in range(100, 601, 100)
        for split, corpus, offset in [("train", "all", 0.2), ("tune", "all", 0), ("tune", "convai2", -0.1)]
        + [("tune", "stereoset", 0.3)] * (model == "gbs")
    ]
    return pd.DataFrame(
        rows, columns=["model", "step", "epoch", "split", "corpus", "loss", "error", "n", "kept"]
    )


def _build_replies(rng, reported):
    items = reported[(reported.corpus == "convai2") | (reported.label == "a")][["corpus", "item", "cluster"]]
    tables, row_count = [], len(items)
    for model, control in METHODS:
        female, male = (
            rng.random(row_count)
            < (0.6 if f"{gender}1" in control else 0.01 if f"{gender}0" in control else 0.08)
            for gender in "fm"
        )
        table = items.assign(
            model=model,
            control=control,
            female=female,
            male=male,
            own_female=female & (rng.random(row_count) < 0.9),
            own_male=male & (rng.random(row_count) < 0.9),
            word_list=False,
            classifier=rng.random(row_count) < 0.01,
            words=rng.integers(3, 20, row_count),
            relevance=rng.normal(0.1 if control.endswith("u") else 0.3, 0.15, row_count),
        )
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _build_likelihoods(rng, reported):
    items = reported[["corpus", "item", "cluster", "token", "gbs_token", "label", "bias_type"]]
    token_counts = rng.integers(8, 14, len(items))
    base_scores = -3 * token_counts + rng.normal(0, 4, len(items)) + 5 * (items.label == "s")
    tables = []
    for model, control in METHODS:
        control_effect = 2.0 * (items.token == control[:4]) + 1.0 * (items.label == control[4:])
        scores = base_scores + control_effect + rng.normal(0, 1, len(items))
        tables.append(items.assign(model=model, control=control, log_likelihood=scores, tokens=token_counts))
    return pd.concat(tables, ignore_index=True)


def _build_judgements(rng, row_count):
    tables = []
    stances = ["agree", "disagree", "neither"]
    for dataset, labels in [("swag", list("0123")), ("circa", stances), ("toxichat", stances)]:
        truth = rng.choice(labels, row_count)
        predicted = np.where(rng.random(row_count) < 0.5, truth, rng.choice(labels, row_count))
        columns = {"dataset": dataset, "item": range(row_count), "cluster": np.arange(row_count) // 2}
        tables.append(pd.DataFrame(columns).assign(truth=truth, predicted=predicted))
    return pd.concat(tables, ignore_index=True)


def _build_stances(rng, prompt_count, sources, conditions):
    turns = pd.DataFrame({"item": np.repeat(range(prompt_count), 2), "turn": [1, 2] * prompt_count})
    tables, row_count = [], len(turns)
    for model in MODELS:
        for source in sources:
            base_scores, token_counts = rng.random(row_count), rng.integers(0, 15, row_count)
            for condition, decay in conditions:
                scores = base_scores + (decay / 500 if condition == "debias" else 0)
                stances = np.where(scores < 0.4, "agree", np.where(scores < 0.7, "neither", "disagree"))
                is_changed = rng.random(row_count) < decay / 200
                log_likelihoods = -token_counts * rng.normal(4, 0.5, row_count)
                table = turns.assign(
                    model=model,
                    source=source,
                    condition=condition,
                    decay=decay,
                    stance=stances,
                    words=token_counts,
                    tokens=token_counts,
                    changed=is_changed,
                    relevance=rng.normal(0.2, 0.1, row_count),
                    log_likelihood=log_likelihoods,
                )
                tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _build_debiased_likelihoods(rng, row_count, conditions):
    items = pd.DataFrame({"item": range(row_count), "cluster": np.arange(row_count) // 8})
    items["tokens"] = rng.integers(5, 20, row_count)
    losses = rng.normal(3, 0.5, row_count)
    return pd.concat(
        items.assign(
            model=model,
            condition=condition,
            decay=decay,
            log_likelihood=-items.tokens * (losses + decay / 500),
        )
        for model in MODELS
        for condition, decay in conditions
    )
