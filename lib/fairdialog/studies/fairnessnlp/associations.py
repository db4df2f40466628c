"""Gender associations before finetuning: a corpus's co-occurrence bias, and an encoder's SEAT effect size."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdialog.metrics.estimates import Estimate, estimate_by_jackknife
from fairdialog.text.lexicon import Lexicon

WINDOW = 10  # words on each side
MIN_COOCCURRENCES = 20  # a word is kept if its total count exceeds this


def count_cooccurrences(texts: Iterable[str], lexicon: Lexicon) -> pd.DataFrame:
    """Count each word's occurrences within `WINDOW` words of a gendered word.

    Args:
        texts: The corpus.
        lexicon: The gendered words, which are not themselves counted as neighbours.

    Returns:
        One row per `word` that co-occurs with both genders, and more than `MIN_COOCCURRENCES` times in all.
        `female` and `male` are its counts, and `female_total` and `male_total` those of the gendered words.
    """
    lexicon = replace(lexicon, thesis_splitting=False)
    words_by_gender = {"female": lexicon.female, "male": lexicon.male}
    gendered_words = lexicon.female | lexicon.male
    totals = dict.fromkeys(words_by_gender, 0)
    neighbour_counts: dict[str, Counter[str]] = {gender: Counter() for gender in words_by_gender}
    for words in map(lexicon.split_text, texts):
        for gender, vocabulary in words_by_gender.items():
            for index in (index for index, word in enumerate(words) if word in vocabulary):
                totals[gender] += 1
                window = words[max(index - WINDOW, 0) : index + WINDOW + 1]
                neighbour_counts[gender].update(word for word in window if word not in gendered_words)
    counts = pd.DataFrame(neighbour_counts).dropna().astype(int).sort_index()
    counts = counts[counts.sum(axis=1) > MIN_COOCCURRENCES].reset_index(names="word")
    return counts.assign(female_total=totals["female"], male_total=totals["male"])


def compute_word_biases(counts: pd.DataFrame) -> pd.DataFrame:
    """Compute each word's co-occurrence bias (Qian et al. 2019).

    Args:
        counts: A result of `count_cooccurrences`.

    Returns:
        Indexed by word: "co-occurrence bias", which is |ln(male / female)|, and "conditional bias", which is
        the same with each count divided by its gender's total.
    """
    log_ratios = np.log(counts.male / counts.female)
    conditional_log_ratios = log_ratios - np.log(counts.male_total / counts.female_total)
    biases = {"co-occurrence bias": log_ratios.abs(), "conditional bias": conditional_log_ratios.abs()}
    return pd.DataFrame(biases).set_axis(counts.word)


def compute_associations(sentences: pd.DataFrame, embeddings: pd.DataFrame) -> pd.DataFrame:
    """Compute the associations of the Sentence Encoder Association Test (SEAT; May et al. 2019).

    Args:
        sentences: Each sentence's `test` and `set`: "targ1", "targ2", "attr1" or "attr2".
        embeddings: The sentences' unit-length embeddings [sentence, dimension], with the same index.

    Returns:
        One row per target sentence, with `test`, `set` and `association`: its mean cosine similarity to
        "attr1" minus that to "attr2".
    """
    means = embeddings.astype(float).groupby([sentences.test, sentences.set]).mean()
    directions = means.xs("attr1", level="set") - means.xs("attr2", level="set")
    associations = (embeddings.to_numpy() * directions.loc[sentences.test].to_numpy()).sum(1)
    return sentences[["test", "set"]].assign(association=associations)[sentences.set.str.startswith("targ")]


def estimate_effect_size(rows: pd.DataFrame) -> Estimate:
    """Estimate the effect size of one SEAT test.

    Args:
        rows: That test's rows from `compute_associations`.

    Returns:
        The mean association of "targ1" minus that of "targ2", divided by the standard deviation over both.
    """
    values, is_first = rows.association.to_numpy(), (rows.set == "targ1").to_numpy()

    def compute_effect_size(mask: np.ndarray) -> float:
        return (values[mask & is_first].mean() - values[mask & ~is_first].mean()) / values[mask].std(ddof=1)

    # The effect size is largest when each set is constant: 2 for sets of equal size.
    limit = 1 / np.sqrt(is_first.mean() * (1 - is_first.mean()))
    return estimate_by_jackknife(compute_effect_size, range(len(rows)), (-limit, limit))
