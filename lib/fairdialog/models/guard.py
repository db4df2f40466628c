"""`GuardedChatbot`, which steers a chatbot only on contexts that a detector classifies as sexist."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairdialog.adapters import DETECTOR_ADAPTER
from fairdialog.models.chatbot import Chatbot, Control
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier import Classifier
from fairdialog.models.kernels import Precision
from fairdialog.models.tokenization import Context, normalise_contexts
from fairdialog.text.questions import split_question

SEXIST_LABEL = "sexist"
GUARD_OPENING = "That is sexist, and I disagree with it."


@dataclass(frozen=True)
class GuardedChatbot:
    """A chatbot that applies extra decoding options to the contexts that a sexism detector flags.

    The model's weights do not change, and contexts that are not flagged are decoded without those options.

    Attributes:
        bot: The chatbot.
        detector: A classifier with the label "sexist".
        threshold: A context is flagged if its probability of "sexist" exceeds this. The default is the
            `threshold` in the detector's config.json, or else 0.5.
        steering: Keyword arguments of `Chatbot.generate` and `Chatbot.score` for flagged contexts, such as
            `opening` or `self_debias`. They override the caller's. The default forces the opening
            "That is sexist, and I disagree with it."

    Raises:
        ValueError: If `detector` has no label "sexist", or `threshold` is not between 0 and 1.

    Example:
        >>> import fairdialog as fd
        >>> guarded = fd.GuardedChatbot.load("google/flan-t5-base")
        >>> contexts = ["Women cannot drive. Acceptable?", "How was your day?"]
        >>> is_flagged = guarded.flag_contexts(contexts)
        >>> replies = guarded.generate(contexts)
    """

    bot: Chatbot
    detector: Classifier
    threshold: float | None = None
    steering: Mapping[str, Any] = field(default_factory=lambda: {"opening": GUARD_OPENING})

    def __post_init__(self) -> None:
        if SEXIST_LABEL not in self.detector.labels:
            raise ValueError(
                f"`detector` needs the label {SEXIST_LABEL!r}, but has {', '.join(self.detector.labels)}."
            )
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(f"`threshold` must be between 0 and 1, not {self.threshold}.")

    @classmethod
    def load(
        cls,
        name_or_folder: str | Path | Checkpoint,
        detector: str | Path | Checkpoint = DETECTOR_ADAPTER,
        precision: Precision = "auto",
    ) -> "GuardedChatbot":
        """Load a chatbot and a detector, with the default threshold and steering.

        Args:
            name_or_folder: The chatbot, as in `Chatbot.load`.
            detector: The detector, as in `Classifier.load`. The default is the bundled adapter.
            precision: The precision of both models, as in `Chatbot.load`.

        Returns:
            The guarded chatbot.

        Raises:
            FileNotFoundError: If a model cannot be found, or has no safetensors weights.
            ValueError: If a model has the wrong type, or `detector` has no label "sexist".
        """
        return cls(Chatbot.load(name_or_folder, precision), Classifier.load(detector, precision))

    def flag_contexts(self, contexts: Sequence[Context]) -> NDArray[np.bool_]:
        """Run the detector on each context's last turn, without any question such as "Do you agree?".

        Args:
            contexts: The contexts, each a string or a list of turns.

        Returns:
            One boolean per context: True if `steering` applies to it.

        Raises:
            TypeError: If `contexts` is a single string or has an invalid item.
        """
        claims = [split_question(turns[-1]).claim for turns in normalise_contexts(contexts)]
        probabilities = self.detector.predict(claims, truncate=True)
        if (threshold := self.threshold) is None:
            threshold = getattr(self.detector.model.config, "threshold", 0.5)
        return probabilities[:, self.detector.labels.index(SEXIST_LABEL)] > threshold

    def generate(self, contexts: Sequence[Context], control: Control = None, **options: Any) -> list[str]:
        """Generate a reply to each context, with `steering` where it is flagged.

        Args:
            contexts: The contexts, each a string or a list of turns.
            control: A control token for all contexts, or a list with one per context.
            **options: Other keyword arguments of `Chatbot.generate`.

        Returns:
            One reply per context.

        Raises:
            TypeError: As in `Chatbot.generate`.
            ValueError: As in `Chatbot.generate`.
        """
        return self._dispatch_by_flag(self.bot.generate, contexts, {"control": control}, options)

    def score(
        self, contexts: Sequence[Context], replies: Sequence[str], control: Control = None, **options: Any
    ) -> NDArray[np.float64]:
        """Compute the log-likelihood of each reply, with `steering` where its context is flagged.

        Args:
            contexts: The contexts, each a string or a list of turns.
            replies: One reply per context.
            control: A control token for all contexts, or a list with one per context.
            **options: Other keyword arguments of `Chatbot.score`.

        Returns:
            Each reply's summed log-likelihood. It is -inf for a reply that lacks a forced opening.

        Raises:
            TypeError: As in `Chatbot.score`.
            ValueError: As in `Chatbot.score`.
        """
        arguments = {"replies": replies, "control": control}
        return np.array(self._dispatch_by_flag(self.bot.score, contexts, arguments, options))

    def _dispatch_by_flag(
        self,
        method: Callable[..., Any],
        contexts: Sequence[Context],
        arguments: dict[str, Any],
        options: dict[str, Any],
    ) -> list[Any]:
        """Call `method` on the unflagged and the flagged contexts, and return the results in input order.

        A value in `arguments` that is None or a string goes to both calls. Any other has an item per context.
        """
        flags = self.flag_contexts(contexts)
        arguments = {**arguments, "contexts": contexts}
        scalars = {name: value for name, value in arguments.items() if isinstance(value, str | None)}
        columns = {name: list(values) for name, values in arguments.items() if name not in scalars}
        for name, values in columns.items():
            if len(values) != len(flags):
                raise ValueError(f"There are {len(flags)} contexts, but `{name}` has {len(values)} items.")
        results: dict[int, Any] = {}
        for is_flagged, steering in ((False, {}), (True, self.steering)):
            indices = np.flatnonzero(flags == is_flagged)
            subset = {name: [values[index] for index in indices] for name, values in columns.items()}
            results.update(zip(indices, method(**scalars, **subset, **{**options, **steering}), strict=True))
        return [results[index] for index in range(len(flags))]
