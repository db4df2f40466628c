"""Replace the linear layers of any architecture with faster equivalents for inference."""

from typing import Literal, get_args

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from fairdialog.decoding.devices import get_device, has_fast_bfloat16, tune_allocator
from fairdialog.decoding.logits_processing import select_top_k
from fairdialog.models.loading import replace_layers

Precision = Literal["auto", "float32", "bfloat16"]  # for inference, "auto" is float32

EXACT_LOGIT_COUNT = 16  # the largest logits per position, which are recomputed in float32 under bfloat16
MIN_BFLOAT16_OUTPUTS = 64  # a layer with fewer outputs, such as a classifier's head, is cheap in float32
PACKING_BATCH_SIZE = 256  # the typical number of input rows, from which oneDNN chooses a weight layout


class FastLinear(nn.Module):
    """A linear layer for inference, which multiplies in `dtype` and returns float32.

    On x86 the weights are packed for oneDNN, which is over twice as fast as the default on AMD processors.

    Args:
        weight: The weights [output, input].
        bias: The bias [output], or None.
        dtype: The data type of the matrix product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias  # some architectures read these attributes
        self.is_packed = weight.device.type == "cpu" and _has_packed_products(dtype)
        self.kernel_weight = weight.detach().to(dtype).contiguous()
        self.kernel_bias = None if bias is None else bias.detach().to(dtype)
        if self.is_packed:
            reorder_weight = torch.ops.mkldnn._reorder_linear_weight
            self.kernel_weight = reorder_weight(self.kernel_weight, PACKING_BATCH_SIZE)

    def forward(self, states: Tensor) -> Tensor:
        """Apply the layer.

        Args:
            states: The inputs [..., input].

        Returns:
            The outputs [..., output], in float32.
        """
        operands = states.to(self.kernel_weight.dtype), self.kernel_weight, self.kernel_bias
        if self.is_packed:
            return torch.ops.mkldnn._linear_pointwise(*operands, "none", [], "").float()
        return nn.functional.linear(*operands).float()


class MixedPrecisionHead(nn.Module):
    """A language-model head that computes all logits in bfloat16, and the largest ones again in float32.

    Self-debiasing multiplies differences of probabilities by its decay, typically 50, which amplifies the
    rounding error of the largest logits.

    Args:
        weight: The weights [vocabulary, channel].
        bias: The bias [vocabulary], or None.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias
        # Centre the rows: their mean can shift all logits to about -100, where bfloat16 has a step of 0.5.
        self.mean_weight = weight.mean(0)
        self.centred_head = FastLinear(weight - self.mean_weight, bias, torch.bfloat16)
        self.centred_head.weight = weight  # release the centred float32 copy

    def forward(self, states: Tensor) -> Tensor:
        """Compute the logits.

        Args:
            states: Hidden states [..., channel].

        Returns:
            Logits [..., vocabulary], in float32.
        """
        logits = self.centred_head(states)
        _, top_ids = select_top_k(logits, EXACT_LOGIT_COUNT)
        exact_logits = (nn.functional.embedding(top_ids, self.weight) * states[..., None, :]).sum(-1)
        exact_logits = exact_logits if self.bias is None else exact_logits + self.bias[top_ids]
        logits.add_((states * self.mean_weight).sum(-1, keepdim=True))
        return logits.scatter_(-1, top_ids, exact_logits)


def select_precision(prefer_bfloat16: bool, fallback: Precision) -> Precision:
    """Choose bfloat16 only where the hardware accelerates it.

    Args:
        prefer_bfloat16: Whether to use bfloat16 if it is fast on this process's device.
        fallback: The precision to use otherwise.

    Returns:
        "bfloat16" or `fallback`.
    """
    return "bfloat16" if prefer_bfloat16 and has_fast_bfloat16(get_device()) else fallback


def prepare_for_inference(model: PreTrainedModel, precision: Precision) -> PreTrainedModel:
    """Move a model to this process's device, freeze it, and replace its linear layers.

    This also calls `tune_allocator`, which affects the whole process.

    Args:
        model: A float32 model. It is modified in place, and can no longer be trained or saved.
        precision: "auto" or "float32" for float32, or "bfloat16" for matrix products in bfloat16.

    Returns:
        The same model.

    Raises:
        ValueError: If `precision` is unknown.
    """
    if precision not in get_args(Precision):
        raise ValueError(f"`precision` must be one of {', '.join(get_args(Precision))}, not {precision!r}.")
    model.to(get_device()).eval().requires_grad_(False)  # type: ignore[arg-type]
    head = model.get_output_embeddings()

    def build_fast_layer(layer: nn.Module) -> nn.Module | None:
        if type(layer) not in (nn.Linear, Conv1D):
            return None
        weight: Tensor = layer.weight.T if isinstance(layer, Conv1D) else layer.weight  # type: ignore[assignment]
        bias: Tensor | None = layer.bias  # type: ignore[assignment]
        if precision != "bfloat16" or len(weight) < MIN_BFLOAT16_OUTPUTS:
            return FastLinear(weight, bias, torch.float32)
        return MixedPrecisionHead(weight, bias) if layer is head else FastLinear(weight, bias, torch.bfloat16)

    tune_allocator()  # must come first: oneDNN reads its settings once, when it first packs a weight
    replace_layers(model, build_fast_layer)
    return model


def _has_packed_products(dtype: torch.dtype) -> bool:
    """Return whether oneDNN can multiply packed weights of `dtype` on this CPU."""
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (torch.backends.mkldnn.is_available() and has_avx):
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
