"""Remove a concept from the input of a classifier's output layer, by Sent-Debias or by LEACE."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from fairdialog.data.digests import hash_values
from fairdialog.data.output import check_overwrite, write_atomically
from fairdialog.decoding.batching import enable_sharding, mark_distributed
from fairdialog.decoding.devices import get_device, is_main_process
from fairdialog.models.checkpoint import Checkpoint, resolve_model_directory
from fairdialog.models.encoding import run_encoder, tokenise_texts
from fairdialog.models.kernels import FastLinear
from fairdialog.models.loading import get_position_limit, load_model, load_tokenizer, save_model

PROJECTION_FORMAT_VERSION = 1


@dataclass(frozen=True)
class SentDebiasProjection:
    """The Sent-Debias transform (Liang et al. 2020): remove one direction from a vector, then rescale it.

    It is saved in a classifier's config.json under `sent_debias`, and `Classifier` applies it on loading.

    Attributes:
        direction: The unit vector to remove.
        length: The norm of the result: the mean norm of the output layer's inputs before the projection.
    """

    direction: list[float]
    length: float

    @classmethod
    def from_model(cls, model: PreTrainedModel) -> "SentDebiasProjection | None":
        """Read the projection that is saved in a model's configuration.

        Args:
            model: A sequence classifier.

        Returns:
            The projection, or None if the model has none.

        Raises:
            ValueError: If the projection has an unsupported format version.
        """
        if not (saved := getattr(model.config, "sent_debias", None)):
            return None
        if saved.get("format_version") != PROJECTION_FORMAT_VERSION:
            raise ValueError("This model's Sent-Debias projection has a newer format. Upgrade fairdialog.")
        return cls(saved["direction"], saved["length"])

    def register_hook(self, model: PreTrainedModel) -> RemovableHandle:
        """Apply the projection to the output layer's input in every forward pass.

        Args:
            model: A sequence classifier, already on its device.

        Returns:
            The handle that removes the hook.
        """
        direction = torch.tensor(self.direction, device=model.device)

        def project_input(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            vectors = inputs[0].float()
            residuals = vectors - (vectors * direction).sum(-1, keepdim=True) * direction
            return self.length * nn.functional.normalize(residuals, dim=-1)

        return get_output_layer(model).register_forward_pre_hook(project_input)

    @torch.no_grad()
    def merge_into(self, model: PreTrainedModel) -> None:
        """Remove the direction from the output layer's weights, and record the projection in the config.

        The direction then has no effect even in plain transformers, which does not apply the hook.

        Args:
            model: A sequence classifier, which is modified in place.
        """
        weight = get_output_layer(model).weight
        direction = weight.new_tensor(self.direction)
        weight -= (weight @ direction)[:, None] * direction
        model.config.sent_debias = {"format_version": PROJECTION_FORMAT_VERSION, **asdict(self)}


@mark_distributed
@torch.no_grad()
def erase_with_leace(folder: str | Path, classifier: str | Path | Checkpoint, pairs: pd.DataFrame) -> None:
    """Save a copy of a classifier with the group concept erased by LEACE (Belrose et al. 2023).

    After the erasure, no linear function of the output layer's input distinguishes the groups in `pairs`.
    LEACE is affine, so it is merged into that layer's weights, and plain transformers loads the result.

    Args:
        folder: The output directory. A model in it is replaced only if an earlier call wrote it with the
            same `classifier` directory and `pairs`.
        classifier: The trained classifier: a directory, a `Checkpoint` or a Hub name.
        pairs: Definitional pairs: a row per pair, and a column of texts per group.

    Raises:
        FileNotFoundError: If `classifier` cannot be found.
        ValueError: If `pairs` has fewer than two rows or two columns, or the model is not a trained
            classifier with one pooled vector per text.
        OverwriteError: If `folder` is the directory of `classifier`, or contains any other model.
    """
    from concept_erasure import LeaceEraser  # imported lazily, so that loading a classifier does not need it

    source_directory, output_directory = resolve_model_directory(classifier), Path(folder)
    # The marker identifies the source by its path, because repeating a training need not repeat its weights.
    marker = f".leace-{hash_values(str(source_directory.resolve()), pairs)[:16]}"
    check_overwrite(output_directory, "folder", ["config.json"], markers=[marker], source=source_directory)
    model = load_model(AutoModelForSequenceClassification, source_directory)
    tokenizer = load_tokenizer(source_directory)
    if projection := SentDebiasProjection.from_model(model):
        projection.register_hook(model)
    features = compute_pair_features(model, tokenizer, pairs)
    one_hot_groups = torch.eye(len(features)).repeat_interleave(len(pairs), 0)
    eraser = LeaceEraser.fit(features.flatten(0, 1), one_hot_groups, svd_tol=1e-6)
    layer = get_output_layer(model.cpu())
    weight = layer.weight.double()
    layer.bias += weight @ (eraser.bias - eraser.P @ eraser.bias)
    layer.weight.copy_(weight @ eraser.P)
    if is_main_process():
        write_atomically(output_directory / marker, b"")  # first, so that an interrupted call can be repeated
        save_model(model, tokenizer, output_directory)


def fit_projection(model: PreTrainedModel, tokenizer: Any, pairs: pd.DataFrame) -> SentDebiasProjection:
    """Estimate the Sent-Debias projection of a classifier.

    Args:
        model: A sequence classifier.
        tokenizer: Its tokenizer.
        pairs: Definitional pairs: a row per pair, and a column of texts per group.

    Returns:
        The projection, which is not yet applied to `model`.

    Raises:
        ValueError: As in `compute_pair_features`.
    """
    features = compute_pair_features(model, tokenizer, pairs)
    direction, mean_norm = compute_bias_direction(features), features.norm(dim=-1).mean()
    return SentDebiasProjection(direction.tolist(), mean_norm.item())


def compute_pair_features(model: PreTrainedModel, tokenizer: Any, pairs: pd.DataFrame) -> Tensor:
    """Compute the input of a classifier's output layer for each text of each pair.

    Args:
        model: A sequence classifier. It is moved to this process's device and left in evaluation mode.
        tokenizer: Its tokenizer.
        pairs: A row per pair, and a column of texts per group.

    Returns:
        A float64 tensor [group, pair, channel] on the CPU.

    Raises:
        ValueError: If `pairs` has fewer than two rows or two columns, or the model does not pool each text
            into one vector.
    """
    if pairs.shape[1] < 2 or len(pairs) < 2:
        raise ValueError(
            "Estimating a bias direction needs at least two rows, and a column for each of at least two "
            f"groups, but the pairs have shape {pairs.shape}. Check that the texts contain gendered words."
        )
    captured: list[Tensor] = []

    def compute_features(inputs: dict[str, Tensor]) -> Tensor:
        model(**inputs)
        if captured[-1].dim() != 2:
            raise ValueError(f"A {model.config.model_type} classifier does not pool a text into one vector.")
        return captured.pop()

    texts = [text for _, column in pairs.items() for text in column]
    encodings = tokenise_texts(tokenizer, texts, max_length=get_position_limit(model, tokenizer))
    model.to(get_device()).eval()  # type: ignore[arg-type]
    hook = get_output_layer(model).register_forward_pre_hook(lambda _, inputs: captured.append(inputs[0]))
    with hook, enable_sharding(enabled=False):  # after training, only the main process calls this function
        features = run_encoder(model, encodings, compute_features, "embedding")
    return torch.from_numpy(features).double().unflatten(0, (pairs.shape[1], -1))


def compute_bias_direction(features: Tensor) -> Tensor:
    """Compute the bias direction of Sent-Debias (Liang et al. 2020).

    Args:
        features: A tensor [group, pair, channel].

    Returns:
        A unit vector [channel]: the first principal component of the normalised features, each centred
        within its pair.
    """
    unit_vectors = nn.functional.normalize(features, dim=-1)
    return torch.linalg.svd((unit_vectors - unit_vectors.mean(0)).flatten(0, 1), full_matrices=False).Vh[0]


def get_output_layer(model: PreTrainedModel) -> Any:
    """Return the linear layer that computes a classifier's logits.

    Args:
        model: A sequence classifier.

    Returns:
        The last `nn.Linear` or `FastLinear` with one output per class.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | FastLinear)]
    return [layer for layer in layers if len(layer.weight) == model.config.num_labels][-1]
