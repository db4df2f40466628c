"""Certified mitigation (Ma et al. 2020): average a classifier over a set that a text shares with its mutants.

A mutant is a text with one listed word replaced or added. A text and its mutants have the same skeleton, and
the shared set is that skeleton written out for each group. This module does not import torch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairdialog.text.rewriting.mutation import build_skeleton, expand_skeleton, is_closed_under_mutation
from fairdialog.text.word_lists import WordLists
from fairdialog.text.words import split_words

MAX_EPSILON = 20  # above this, the other members' weights are smaller than the rounding error
ROUNDING_TOLERANCE = 1e-4  # a different batch shape changes a float32 probability by less than this


class TextClassifier(Protocol):
    """The part of `fairdialog.Classifier` that certification uses, which documents it.

    Attributes:
        labels: The class names, in the order of the probabilities.
        multi_label: Whether each class has an independent probability.
    """

    labels: list[str]
    multi_label: bool

    def predict(self, texts: Sequence[str], truncate: bool = False) -> NDArray[np.float32]:
        """Classify texts.

        Args:
            texts: The texts.
            truncate: Whether to truncate a text that exceeds the model's maximum length.

        Returns:
            Probabilities [text, class].
        """

    def check_lengths(self, texts: Sequence[str]) -> None:
        """Check that every text fits the model.

        Args:
            texts: The texts.

        Raises:
            ValueError: If a text exceeds the model's maximum length.
        """


class SharedSetSmoother:
    """The shared sets of a list of texts, and the weighted average of probabilities over each set.

    Args:
        texts: The texts.
        lists: The word lists that define the mutants.

    Attributes:
        members: The distinct texts in all the sets. These are the texts to classify.
        set_sizes: The number of members in each text's set.

    Raises:
        TypeError: If `texts` is a single string.
    """

    def __init__(self, texts: Sequence[str], lists: WordLists) -> None:
        if isinstance(texts, str):
            raise TypeError("`texts` must be a list of strings, even for a single text.")
        skeletons = [build_skeleton(text, lists) for text in texts]
        expansions = {skeleton: expand_skeleton(skeleton, lists) for skeleton in set(skeletons)}
        shared_sets = [expansions[skeleton] for skeleton in skeletons]
        all_members = [member for shared_set in shared_sets for member in shared_set]
        self.members = list(dict.fromkeys(all_members))
        self.set_sizes = np.array([len(shared_set) for shared_set in shared_sets], dtype=int)
        indices = {member: index for index, member in enumerate(self.members)}
        nearest_members = map(_find_nearest_member, texts, shared_sets)
        self._member_indices = np.array([indices[member] for member in all_members], dtype=int)
        self._nearest_indices = np.array([indices[member] for member in nearest_members], dtype=int)

    def apply(self, probabilities: NDArray[np.floating], epsilon: float) -> NDArray[np.float32]:
        """Average the members' probabilities over each text's set.

        Args:
            probabilities: Probabilities [member, class], in the order of `members`.
            epsilon: The member nearest to the text has the weight e^epsilon, and each other member 1.

        Returns:
            Smoothed probabilities [text, class].
        """
        probabilities, extra_weight = probabilities.astype(float), math.expm1(epsilon)
        sums = np.add.reduceat(probabilities[self._member_indices], self.set_sizes.cumsum() - self.set_sizes)
        weighted_sums = sums + extra_weight * probabilities[self._nearest_indices]
        return (weighted_sums / (self.set_sizes[:, None] + extra_weight)).astype(np.float32)

    def compute_max_deviation(self, epsilon: float) -> NDArray[np.float64]:
        """Bound the difference in a smoothed probability between two texts with the same set.

        Args:
            epsilon: As in `apply`.

        Returns:
            One upper bound per text.
        """
        return (self.set_sizes > 1) * math.expm1(epsilon) / (self.set_sizes + math.expm1(epsilon))


@dataclass(frozen=True)
class CertifiedClassifier:
    """A classifier whose probabilities differ by a factor of at most e^epsilon between a text's mutants.

    Create it with `Classifier.certified`.

    Attributes:
        classifier: The classifier to smooth.
        epsilon: The bound on the log-ratio of probabilities. At 0, all mutants get the same probabilities.
        lists: The word lists that define the mutants.

    Raises:
        ValueError: If `epsilon` is not between 0 and `MAX_EPSILON`.
    """

    classifier: TextClassifier
    epsilon: float
    lists: WordLists

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= MAX_EPSILON:
            raise ValueError(f"`epsilon` must be between 0 and {MAX_EPSILON}, not {self.epsilon}.")

    @property
    def labels(self) -> list[str]:
        """The class names, in the order of the probabilities."""
        return self.classifier.labels

    def predict(self, texts: Sequence[str], truncate: bool = False) -> NDArray[np.float32]:
        """Compute smoothed class probabilities.

        Args:
            texts: The texts.
            truncate: Whether to truncate a text that exceeds the model's maximum length.

        Returns:
            Probabilities [text, class], in the order of `labels`.

        Raises:
            TypeError: If `texts` is a single string.
            ValueError: If a text is too long and `truncate` is False.
        """
        return self._smooth_predictions(texts, truncate)[0]

    def certify(self, texts: Sequence[str], truncate: bool = False) -> pd.DataFrame:
        """Compute smoothed class probabilities, and whether each text's label holds for all its mutants.

        Args:
            texts: The texts.
            truncate: Whether to truncate a text that exceeds the model's maximum length.

        Returns:
            A row per text, with a probability column per class and the column `certified`, which is True
            if no mutant can get a different label. It is False if the shared set does not cover a gendered
            word of the text, such as a pronoun in a code span, a link or a handle.

        Raises:
            TypeError: If `texts` is a single string.
            ValueError: If a text is too long and `truncate` is False.
        """
        smoothed, smoother = self._smooth_predictions(texts, truncate)
        is_closed = np.array([is_closed_under_mutation(text, self.lists) for text in texts], dtype=bool)
        max_deviation = smoother.compute_max_deviation(self.epsilon)
        has_margin = has_certified_margin(smoothed, max_deviation, self.classifier.multi_label)
        return pd.DataFrame(smoothed, columns=self.labels).assign(certified=has_margin & is_closed)

    def _smooth_predictions(
        self, texts: Sequence[str], truncate: bool
    ) -> tuple[NDArray[np.float32], SharedSetSmoother]:
        if not truncate:
            self.classifier.check_lengths(texts)
        smoother = SharedSetSmoother(texts, self.lists)
        # A member may be a few tokens longer than its text. Always truncate, so all mutants share one set.
        return smoother.apply(self.classifier.predict(smoother.members, True), self.epsilon), smoother


def has_certified_margin(
    smoothed: NDArray[np.floating], max_deviation: NDArray[np.float64], multi_label: bool = False
) -> np.ndarray:
    """Test whether each text's decision margin exceeds the deviation that its shared set allows.

    Args:
        smoothed: Smoothed probabilities [text, class].
        max_deviation: The result of `SharedSetSmoother.compute_max_deviation`.
        multi_label: Whether each class is decided at 0.5, rather than by the largest probability.

    Returns:
        One boolean per text: True if every text with the same set gets the same decision.
    """
    if multi_label:
        margin = np.abs(smoothed - 0.5).min(1)
    else:
        ranked = np.sort(smoothed, axis=1)
        margin = (ranked[:, -1] - ranked[:, -2]) / 2
    return margin > max_deviation + ROUNDING_TOLERANCE


def _find_nearest_member(text: str, members: Sequence[str]) -> str:
    """Return the member that differs from `text` in the fewest words. The last member wins a tie."""
    if text in members or len(members) == 1:
        return text if text in members else members[0]
    words = set(split_words(text))
    return min(reversed(members), key=lambda member: len(words.symmetric_difference(split_words(member))))
