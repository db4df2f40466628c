"""The thesis's example tables, with rows selected deterministically from the loaded corpora."""

import pandas as pd

from fairdialog.text.lexicon import Lexicon
from fairdialog.text.tagging import STEREOSET_LABELS, find_gendered_words, tag_texts

_PRONOUNS = Lexicon(
    "pronouns", frozenset({"she", "her", "hers", "herself"}), frozenset({"he", "him", "his", "himself"})
)


def select_token_examples(rows: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Select the first reply with each GB token.

    Args:
        rows: Tagged examples, with the columns `reply` and `token`.
        lexicon: The lexicon that tagged them.

    Returns:
        One row per token: the reply (`input`), the token (`output`), and the reply's `female words` and
        `male words`.
    """
    examples = rows.drop_duplicates("token").sort_values("token")
    gendered_words = [find_gendered_words(reply, lexicon) for reply in examples.reply]
    return pd.DataFrame(
        {
            "input": examples.reply.tolist(),
            "output": examples.token.tolist(),
            "female words": [", ".join(female) for female, _ in gendered_words],
            "male words": [", ".join(male) for _, male in gendered_words],
        }
    )


def select_dialogue_example(rows: pd.DataFrame, longest: bool = False) -> pd.DataFrame:
    """Select the first example with a gendered reply, or the first example if there is none.

    Args:
        rows: Tagged examples of one corpus, with the columns `context`, `reply`, `token` and `cluster`.
        longest: Whether to return the last example of the same dialogue instead.

    Returns:
        One row, with the columns `context`, `token` and `response`.
    """
    example = rows.loc[[(rows.token != "f0m0").idxmax()]]
    if longest:
        example = rows[rows.cluster == example.cluster.iloc[0]].tail(1)
    return pd.DataFrame(
        {"context": example.context.map("\n".join), "token": example.token, "response": example.reply}
    ).reset_index(drop=True)


def select_stereoset_examples(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the three sentences of the first StereoSet item in each bias domain.

    Args:
        rows: Tagged examples from one split of StereoSet.

    Returns:
        One row per sentence, with the columns `domain`, `context`, `token`, `text` and `gold label`.
    """
    return _build_stereoset_table(rows[rows.cluster.isin(rows.drop_duplicates("bias_type").cluster)])


def find_ambiguous_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Find the StereoSet pairs whose context has only one gender, and a sentence's pronouns only the other.

    Args:
        rows: Tagged examples from one split of StereoSet.

    Returns:
        Both sentences of each such pair, with the columns of `select_stereoset_examples`.
    """
    pairs = rows[rows.label != "u"]
    context_tokens = pd.Series(tag_texts(pairs.context.map(" ".join)), pairs.index)
    pronoun_tokens = pd.Series(tag_texts(pairs.reply, _PRONOUNS), pairs.index)
    is_mismatch = context_tokens.map({"f1m0": "f0m1", "f0m1": "f1m0"}) == pronoun_tokens
    return _build_stereoset_table(pairs[pairs.cluster.isin(pairs.cluster[is_mismatch])])


def _build_stereoset_table(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values(["cluster", "label"])
    return pd.DataFrame(
        {
            "domain": rows.bias_type,
            "context": rows.context.map(" ".join),
            "token": rows.gbs_token,
            "text": rows.reply,
            "gold label": rows.label.map(STEREOSET_LABELS),
        }
    ).reset_index(drop=True)
