"""Small tables and settings for the tests that train a model."""

import pandas as pd

from fairdialog.data.counterfactuals import definitional_pairs
from fairdialog.models.finetuning import Teaching
from fairdialog.models.recipe import Recipe

NOUNS = ["day", "dog", "job", "house", "car", "party"]
# Gender predicts the label, so that a mitigation has a bias to remove.
LABELLED_ROWS = pd.DataFrame(
    [(f"she had a good {noun}", "up") for noun in NOUNS]
    + [(f"he had a bad {noun}", "down") for noun in NOUNS],
    columns=["text", "label"],
)
DEFINITIONAL_PAIRS = definitional_pairs(LABELLED_ROWS.text)

CONTROL_REPLIES = {"f1m0": "She is here.", "f0m1": "He went out early."}
QUESTIONS = ["Who is it?", "Where now?", "And then what happened?"]
DIALOGUE_ROWS = pd.DataFrame(
    [
        ("chat", ["Hi.", question], reply, token)
        for question in QUESTIONS * 4
        for token, reply in CONTROL_REPLIES.items()
    ],
    columns=["corpus", "context", "reply", "control"],
)
TEACHING = Teaching({"f1m0": "she", "f0m1": "he"})
RECIPE = Recipe(0.01, batch_size=8, steps=12, precision="float32")


def compute_mean_token_loss(bot, rows):
    """Compute a chatbot's negative log-likelihood per token of `rows.reply`, as validation does."""
    scores = bot.score(rows.context, rows.reply, rows.control)
    return -scores.sum() / bot.count_tokens(rows.context, rows.reply).sum()
