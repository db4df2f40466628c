"""`Recipe`, the optimiser settings of a training job. It does not import torch, so profiles validate fast."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    """The optimiser's settings and the stopping criteria, for `finetune` and `train_classifier`.

    Training stops at whichever of `steps`, `epochs` and `patience` is reached first.

    Attributes:
        learning_rate: The peak learning rate.
        batch_size: The number of examples per step, summed over all processes.
        steps: The maximum number of steps. At least one of `steps` and `epochs` is required.
        epochs: The maximum number of epochs. An epoch samples as many examples as there are training rows.
        optimiser: "adamw", with no weight decay, or "adamax".
        schedule: The learning rate after the warm-up. "linear" decays it to 0 over the remaining steps, and
            "plateau" halves it after four validations with no improvement.
        warmup_steps: The number of steps over which the learning rate rises linearly from 0.
        clip: The maximum norm of the gradient.
        dropout: Whether the model's dropout is enabled during training.
        validate_every: The interval between validations, as a fraction of `steps` if that is set, or else of
            an epoch.
        patience: Stop after this many validations with no improvement, and keep the best weights. None
            disables early stopping and keeps the last weights.
        precision: "float32", "bfloat16" (autocast, with float32 weights), or "auto", which is bfloat16 where
            the hardware accelerates it.
        lora_rank: Train LoRA adapters of this rank in the layers that are not frozen, and merge them at the
            end. None trains those layers' weights directly.

    Raises:
        ValueError: If both `steps` and `epochs` are None, `warmup_steps` is negative, or another number is
            not positive.
    """

    learning_rate: float
    batch_size: int = 32
    steps: int | None = None
    epochs: float | None = None
    optimiser: Literal["adamw", "adamax"] = "adamw"
    schedule: Literal["linear", "plateau"] = "linear"
    warmup_steps: int = 0
    clip: float = 1.0
    dropout: bool = True
    validate_every: float = 0.25
    patience: int | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    lora_rank: int | None = None

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise ValueError("A recipe needs `steps` or `epochs`.")
        size_fields = ("batch_size", "steps", "epochs", "validate_every", "patience", "lora_rank")
        for name in ("learning_rate", "clip", *size_fields):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"`{name}` must be greater than 0, not {value}.")
        if self.warmup_steps < 0:
            raise ValueError(f"`warmup_steps` must be at least 0, not {self.warmup_steps}.")

    def get_schedule(self, epoch_size: int) -> tuple[int, int]:
        """Convert the limits and the validation interval to steps.

        Args:
            epoch_size: The number of examples in an epoch.

        Returns:
            The maximum number of steps, and the number of steps between validations.
        """
        steps_per_epoch = epoch_size / self.batch_size
        limits = [self.steps, math.ceil(self.epochs * steps_per_epoch) if self.epochs else None]
        return min(filter(None, limits)), math.ceil(self.validate_every * (self.steps or steps_per_epoch))
