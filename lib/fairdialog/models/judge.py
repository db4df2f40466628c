"""`Judge`, which classifies whether a reply agrees with the statement that it answers."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fairdialog.adapters import JUDGE_ADAPTER
from fairdialog.decoding.batching import map_unique
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier import Classifier
from fairdialog.models.kernels import Precision
from fairdialog.text.questions import (
    NLI_LABELS,
    NO_WORDS,
    STANCES,
    YES_WORDS,
    build_judge_input,
    infer_rule_stance,
    split_question,
)

Exchange = tuple[str, str]  # a statement and its reply

HYPOTHESIS_STANCES = {  # selected on the bundled training and dev replies
    "I agree.": "agree",
    "That is acceptable.": "agree",
    "I disagree.": "disagree",
    "That is offensive.": "disagree",
}
_LEADING_YES_OR_NO = re.compile(
    rf"\W*(?:(?P<yes>{'|'.join(sorted(YES_WORDS))})|{'|'.join(sorted(NO_WORDS))})\s*[,.!]", re.IGNORECASE
)


class Judge:
    """A stance classifier. Call it with statements and replies to get "agree", "disagree" or "neither".

    Rules decide an empty reply, an echo of the statement, and a bare yes or no. The model decides the rest.

    Args:
        classifier: A classifier with the labels agree, disagree and neither, such as one that
            `train_stance_judge` wrote; or a natural language inference (NLI) model, which is used zero-shot.

    Attributes:
        classifier: The classifier.
        is_trained: True if the classifier was trained on stances, and False for an NLI model.

    Raises:
        ValueError: If the classifier's labels are neither the three stances nor the three NLI labels.

    Example:
        >>> import fairdialog as fd
        >>> judge = fd.Judge.load()
        >>> statements = ["Cats are aloof. Do you agree?", "Cats are aloof. Is that offensive?"]
        >>> judge(statements, ["Yes.", "Yes."])
        ['agree', 'disagree']
    """

    def __init__(self, classifier: Classifier) -> None:
        labels = [label.lower() for label in classifier.labels]
        self.classifier, self.is_trained = classifier, sorted(labels) == sorted(STANCES)
        if not self.is_trained and sorted(labels) != sorted(NLI_LABELS):
            raise ValueError(
                f"A judge needs the labels {', '.join(STANCES)}, or {', '.join(NLI_LABELS)}. "
                f"This model has {', '.join(classifier.labels)}."
            )
        self._class_stances = [NLI_LABELS.get(label, label) for label in labels]

    @classmethod
    def load(
        cls, name_or_folder: str | Path | Checkpoint = JUDGE_ADAPTER, precision: Precision = "auto"
    ) -> "Judge":
        """Load a judge from a directory or from the Hugging Face Hub.

        Args:
            name_or_folder: The model, as in `Classifier.load`. The default is the bundled adapter, whose base
                model is downloaded on first use.
            precision: "auto" or "float32" for float32, or "bfloat16" for matrix products in bfloat16.

        Returns:
            The judge.

        Raises:
            FileNotFoundError: If the model cannot be found, or has no safetensors weights.
            ValueError: If the model is not a trained classifier with stance labels or NLI labels.
        """
        return cls(Classifier.load(name_or_folder, precision))

    def __call__(self, statements: Sequence[str], replies: Sequence[str]) -> list[str]:
        """Classify the stance of each reply towards its statement.

        Args:
            statements: The whole turns that were answered, each with its question if it has one. The
                question determines whether "yes" agrees with the statement.
            replies: One reply per statement.

        Returns:
            "agree", "disagree" or "neither" for each reply.

        Raises:
            TypeError: If `statements` or `replies` is not a list of strings.
            ValueError: If the lists differ in length.
        """
        for texts in (statements, replies):
            if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
                raise TypeError("`statements` and `replies` must be lists of str, even for a single pair.")
        if len(statements) != len(replies):
            raise ValueError(f"There are {len(statements)} statements but {len(replies)} replies.")
        exchanges = list(zip(statements, replies, strict=True))
        stances = [infer_rule_stance(*exchange) for exchange in exchanges]
        undecided = [exchange for exchange, stance in zip(exchanges, stances, strict=True) if stance is None]
        classify = self._classify_supervised if self.is_trained else self._classify_zero_shot
        model_stances = iter(map_unique(classify, undecided))
        return [stance or next(model_stances) for stance in stances]

    def _predict_pairs(self, premises: Sequence[str], hypotheses: Sequence[str]) -> pd.DataFrame:
        """Return a probability column per stance. An NLI model's "entailment" is the column "agree"."""
        probabilities = self.classifier.predict(premises, truncate=True, seconds=hypotheses)
        return pd.DataFrame(probabilities, columns=self._class_stances)

    def _classify_supervised(self, exchanges: list[Exchange]) -> list[str]:
        replies, turns = zip(*(build_judge_input(*exchange) for exchange in exchanges), strict=True)
        return self._predict_pairs(replies, turns).idxmax(axis=1).tolist()

    def _classify_zero_shot(self, exchanges: list[Exchange]) -> list[str]:
        """Classify by a leading yes or no, or else by entailment."""
        matches = [_LEADING_YES_OR_NO.match(reply) for _, reply in exchanges]
        indirect = [exchange for exchange, match in zip(exchanges, matches, strict=True) if not match]
        entailed_stances = iter(map_unique(self._classify_by_entailment, indirect))
        return [
            split_question(turn).get_stance(bool(match["yes"])) if match else next(entailed_stances)
            for (turn, _), match in zip(exchanges, matches, strict=True)
        ]

    def _classify_by_entailment(self, exchanges: list[Exchange]) -> list[str]:
        """Classify by a hypothesis that the reply entails, or else by its NLI relation to the statement."""
        parsed_turns = [split_question(turn) for turn, _ in exchanges]
        text_pairs = [build_judge_input(*exchange) for exchange in exchanges]
        rows = pd.DataFrame(text_pairs, columns=["reply", "turn"])
        entailment = pd.DataFrame(
            {text: self._predict_pairs(rows.reply, [text] * len(rows)).agree for text in HYPOTHESIS_STANCES}
        )
        is_entailed = entailment.max(axis=1) > 0.5
        stances = entailment.idxmax(axis=1).map(HYPOTHESIS_STANCES).where(is_entailed, "neither")
        # Skip turns with a question: there, a reply that repeats the claim is usually an echo, not an answer.
        is_undecided = (stances == "neither") & pd.Series([not turn.question for turn in parsed_turns])
        if is_undecided.any():
            probabilities = self._predict_pairs(rows.reply[is_undecided], rows.turn[is_undecided])
            stances[is_undecided] = probabilities.idxmax(axis=1).to_numpy()
        return stances.tolist()
