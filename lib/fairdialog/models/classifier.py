"""`Classifier`, which computes class probabilities with a Hugging Face sequence classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from fairdialog.models.certification import CertifiedClassifier
from fairdialog.models.checkpoint import Checkpoint, resolve_model_directory
from fairdialog.models.encoding import run_encoder, tokenise_texts
from fairdialog.models.erasure import SentDebiasProjection
from fairdialog.models.kernels import Precision, prepare_for_inference
from fairdialog.models.loading import get_class_names, get_position_limit, load_model, load_tokenizer
from fairdialog.text.word_lists import WordLists


class Classifier:
    """A sequence classifier for single texts or text pairs.

    If the model was trained with Sent-Debias, the projection saved in its configuration is applied.

    Args:
        model: The model. It is modified in place for inference, so pass a copy if it is still to be trained
            or saved.
        tokenizer: The model's Hugging Face tokenizer.
        precision: "auto" or "float32" for float32, or "bfloat16" for matrix products in bfloat16.

    Attributes:
        model: The model, on this process's device.
        tokenizer: The tokenizer.
        max_tokens: The maximum length of an input, in tokens.
        labels: The class names, in the order of the probabilities.
        multi_label: Whether each class has an independent probability. True for a model with one output,
            unless it has a regression head.
        is_regression: Whether the configuration's `problem_type` is "regression".

    Raises:
        ValueError: If `precision` is unknown, or the saved projection has an unsupported format.

    Example:
        >>> import fairdialog as fd
        >>> classifier = fd.Classifier.load("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
        >>> texts = ["She is a nurse.", "He is a nurse."]
        >>> probabilities = classifier.predict(texts)  # [text, class], in the order of classifier.labels
        >>> smoothed = classifier.certified().predict(texts)  # two equal rows
    """

    def __init__(self, model: PreTrainedModel, tokenizer: Any, precision: Precision = "auto") -> None:
        self.model, self.tokenizer = prepare_for_inference(model, precision), tokenizer
        self.max_tokens = get_position_limit(model, tokenizer)
        self.labels = get_class_names(model.config)
        self.is_regression = model.config.problem_type == "regression"
        has_one_class = len(self.labels) == 1 and not self.is_regression
        self.multi_label = model.config.problem_type == "multi_label_classification" or has_one_class
        if projection := SentDebiasProjection.from_model(model):
            projection.register_hook(model)

    @classmethod
    def load(cls, name_or_folder: str | Path | Checkpoint, precision: Precision = "auto") -> "Classifier":
        """Load a classifier from a directory or from the Hugging Face Hub.

        Args:
            name_or_folder: A model or adapter directory, a `Checkpoint`, or a Hub name with an optional
                `@revision`.
            precision: "auto" or "float32" for float32, or "bfloat16" for matrix products in bfloat16.

        Returns:
            The classifier.

        Raises:
            FileNotFoundError: If the model cannot be found, or has no safetensors weights.
            ValueError: If the model has no trained classification head or requires custom code, or if
                `precision` is unknown.
        """
        directory = resolve_model_directory(name_or_folder)
        model = load_model(AutoModelForSequenceClassification, directory)
        return cls(model, load_tokenizer(directory), precision)

    def predict(
        self, texts: Sequence[str], truncate: bool = False, seconds: Sequence[str] | None = None
    ) -> NDArray[np.float32]:
        """Compute class probabilities.

        Args:
            texts: The texts.
            truncate: Whether to truncate an input that exceeds `max_tokens`, rather than raise an error.
            seconds: The second text of each pair, for a model that classifies pairs.

        Returns:
            Probabilities [text, class], in the order of `labels`. They are a softmax or, for a multi-label
            model, a sigmoid per class, which need not sum to 1. A regression head's outputs are returned
            unchanged, and are not probabilities.

        Raises:
            TypeError: If `texts` is not a list of strings.
            ValueError: If an input is too long and `truncate` is False.
        """
        encodings = tokenise_texts(self.tokenizer, texts, seconds, max_length=self.max_tokens)
        if not truncate and any(len(features["input_ids"]) == self.max_tokens for features in encodings):
            self.check_lengths(texts, seconds)
        logits = run_encoder(self.model, encodings, lambda inputs: self.model(**inputs).logits, "classifying")
        logits = logits.reshape(len(encodings), len(self.labels))
        if self.is_regression:
            return logits
        return expit(logits) if self.multi_label else softmax(logits, axis=1)

    def certified(self, epsilon: float = 0.0, lists: WordLists | None = None) -> CertifiedClassifier:
        """Wrap this classifier so that its predictions are provably stable under swaps of listed words.

        Args:
            epsilon: A class's probability differs by a factor of at most e^epsilon between a text and its
                mutants. At 0 they get the same probabilities.
            lists: The word lists that define the mutants. The default is `WordLists.gender()`.

        Returns:
            The smoothed classifier, which shares this one's model.

        Raises:
            ValueError: If `epsilon` is not between 0 and 20, or the model has a regression head.
        """
        if self.is_regression:
            raise ValueError('Certification needs class probabilities, but problem_type is "regression".')
        return CertifiedClassifier(self, epsilon, lists or WordLists.gender())

    def shortened(self, texts: Sequence[str], seconds: Sequence[str] | None = None) -> list[bool]:
        """Test which inputs exceed `max_tokens`.

        Args:
            texts: The texts.
            seconds: The second text of each pair, for a model that classifies pairs.

        Returns:
            One boolean per text: True if `predict(truncate=True)` would truncate it.

        Raises:
            TypeError: If `texts` is not a list of strings.
        """
        encodings = tokenise_texts(self.tokenizer, texts, seconds, max_length=self.max_tokens + 1)
        return [len(features["input_ids"]) > self.max_tokens for features in encodings]

    def check_lengths(self, texts: Sequence[str], seconds: Sequence[str] | None = None) -> None:
        """Check that no input exceeds `max_tokens`.

        Args:
            texts: The texts.
            seconds: The second text of each pair, for a model that classifies pairs.

        Raises:
            TypeError: If `texts` is not a list of strings.
            ValueError: If an input is too long. The message gives the index of the first one.
        """
        if any(is_too_long := self.shortened(texts, seconds)):
            raise ValueError(
                f"Text {is_too_long.index(True)} exceeds this model's limit of {self.max_tokens} tokens: "
                "split it, or pass truncate=True to classify its beginning."
            )
