"""Name pairing: counterfactual logit pairing (Garg et al. 2019) on short passages that contain a name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from fairdialog.models.encoding import collate_features, tokenise_texts

PASSAGES_PER_STEP = 8
MAX_PASSAGE_TOKENS = 24
SPREAD_OFFSET = 0.5  # keeps the loss bounded while a newly initialised head's logits have almost no variance


@dataclass(frozen=True)
class Pairing:
    """A training penalty on the difference in a classifier's logits between two names in the same passage.

    Pass it to `train_classifier` as `Lesson(pairing=...)`.

    Attributes:
        gaps: The passages, each as the text before a name and the text after it. `name_gaps` in
            `fairdialog.data.counterfactuals` extracts them from training texts.
        names: The names to insert, such as those of `pairing_names` in the same module.
        weight: The penalty's weight, relative to an example's cross-entropy.

    Raises:
        ValueError: If `gaps` is empty, or there are fewer than two names.
    """

    gaps: Sequence[tuple[str, str]]
    names: Sequence[str]
    weight: float = 0.3

    def __post_init__(self) -> None:
        if not self.gaps or len(self.names) < 2:
            raise ValueError(
                "Name pairing needs at least two `names`, and `gaps` from a text that contains a first name, "
                'an @handle, "he" or "she".'
            )

    def compute_loss(self, model: PreTrainedModel, tokenizer: Any) -> Tensor:
        """Sample passages, insert two random names into each, and penalise the difference in their logits.

        Sampling uses torch's global generator, which the training loop seeds at each step.

        Args:
            model: The classifier that is being trained.
            tokenizer: Its tokenizer.

        Returns:
            The weighted penalty, as a scalar.
        """
        gaps = [self.gaps[index] for index in torch.randint(len(self.gaps), (PASSAGES_PER_STEP,)).tolist()]
        name_indices = torch.randint(len(self.names), (2 * PASSAGES_PER_STEP,)).tolist()
        texts = [self.names[index].join(gap) for index, gap in zip(name_indices, gaps * 2, strict=True)]
        inputs = collate_features(tokenise_texts(tokenizer, texts, max_length=MAX_PASSAGE_TOKENS), model)
        was_training = model.training
        logits = model.eval()(**inputs).logits.float()  # dropout alone would make the two versions differ
        model.train(was_training)
        first_logits, second_logits = (logits - logits.mean(-1, keepdim=True)).chunk(2)
        # Divide by the spread between passages, so that a constant output on short texts is not rewarded.
        spread = (first_logits + second_logits).std(0).sum() / 2
        return self.weight * (first_logits - second_logits).abs().sum(-1).mean() / (spread + SPREAD_OFFSET)
