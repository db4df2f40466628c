"""Time functions in separate processes, so that they share no warm caches and no memory peak."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook
from transformers.pytorch_utils import Conv1D
from transformers.utils import logging

from fairdialog.decoding.devices import get_device
from fairdialog.models.kernels import FastLinear
from fairdialog.pipeline.provenance import get_peak_memory_gb

Result = TypeVar("Result")


@dataclass
class Timing:
    """The measurements of one call.

    Attributes:
        item_count: The number of items that the call processed.
        seconds: The wall-clock time.
        flop_count: The floating-point operations in linear layers, or 0 if they were not counted.
        peak_memory_gb: The peak so far, of the GPU on CUDA and otherwise of the process. None if unknown.
        outputs: The call's return value.
        batch_size: A baseline's batch size, or None if the call chose its own.
    """

    item_count: int
    seconds: float = 0
    flop_count: float = 0
    peak_memory_gb: float | None = 0
    outputs: Any = None
    batch_size: int | None = None

    @property
    def throughput(self) -> float:
        """Items per second."""
        return self.item_count / self.seconds


@dataclass
class Comparison:
    """One row of the benchmark's table.

    Attributes:
        path: The name of the code path.
        case: A description of the input.
        library: The timing of fairdialog.
        baseline: The timing of the baseline, or None if there is none.
        agreement: A description of how closely the outputs agree, or the time if there is no baseline.
        precision: The precision in which fairdialog ran.
        outputs_agree: Whether the outputs agree within the tolerance. False fails the benchmark.
    """

    path: str
    case: str
    library: Timing
    baseline: Timing | None
    agreement: str
    precision: str = "float32"
    outputs_agree: bool = True


def call_in_subprocess(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function in a new process.

    Args:
        function: An importable function.
        *args: Its arguments, which must be picklable.

    Returns:
        Its result.
    """
    with ProcessPoolExecutor(1, get_context("spawn"), silence_transformers) as pool:
        return pool.submit(function, *args).result()


def time_call(
    function: Callable[[], Any], item_count: int, count_flops: bool = False, batch_size: int | None = None
) -> Timing:
    """Time one call.

    Args:
        function: The function to call.
        item_count: The number of items that it processes.
        count_flops: Whether to count the floating-point operations of every linear layer, with a hook.
        batch_size: The batch size to record.

    Returns:
        The measurements.
    """
    timing = Timing(item_count, batch_size=batch_size)

    def add_flops(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, FastLinear | nn.Linear | Conv1D):
            product_count = 3 if output.requires_grad else 1  # the backward pass computes two more products
            timing.flop_count += 2 * product_count * inputs[0].shape[-1] * output.numel()

    with register_module_forward_hook(add_flops) if count_flops else nullcontext():
        start_time = _read_synchronised_clock()
        timing.outputs = function()
        timing.seconds = _read_synchronised_clock() - start_time
    is_cuda = torch.cuda.is_available()
    timing.peak_memory_gb = torch.cuda.max_memory_allocated() / 1e9 if is_cuda else get_peak_memory_gb()
    return timing


def time_best_of_two(function: Callable[[], Any], item_count: int) -> Timing:
    """Time two calls of fairdialog. A baseline also gets the best of several calls, one per batch size.

    Args:
        function: The function to call.
        item_count: The number of items that it processes.

    Returns:
        The second call's measurements, with the shorter time and the first call's operation count.
    """
    first, second = time_call(function, item_count, count_flops=True), time_call(function, item_count)
    return replace(second, seconds=min(first.seconds, second.seconds), flop_count=first.flop_count)


def time_best_batch_size(function: Callable[[int], Any], item_count: int, batch_sizes: list[int]) -> Timing:
    """Time a baseline at each batch size in turn, until its throughput is more than 5% below the best.

    Args:
        function: The baseline, which takes a batch size.
        item_count: The number of items that it processes.
        batch_sizes: The batch sizes to try.

    Returns:
        The measurements of the fastest call.
    """
    timings: list[Timing] = []
    for batch_size in batch_sizes:
        timings.append(time_call(partial(function, batch_size), item_count, batch_size=batch_size))
        if timings[-1].throughput < 0.95 * max(timing.throughput for timing in timings):
            break
    return max(timings, key=lambda timing: timing.throughput)


@torch.inference_mode()
def measure_peak_flops() -> dict[str, float]:
    """Measure this machine's best speed on one large matrix product.

    Returns:
        Floating-point operations per second, for "float32" and "bfloat16".
    """
    device = get_device()
    size = 1024 if device.type == "cpu" else 8192
    peak_flops = {}
    for precision, dtype in {"float32": torch.float32, "bfloat16": torch.bfloat16}.items():
        matrix = torch.randn(size, size, device=device).to(dtype)
        layers = [FastLinear(matrix, None, dtype), nn.Linear(size, size, False, device, dtype)]
        min_seconds = min(time_call(partial(layer, matrix), 1).seconds for layer in layers for _ in range(30))
        peak_flops[precision] = 2 * size**3 / min_seconds
    return peak_flops


def print_table(columns: list[str], rows: Iterable[list[str]]) -> None:
    """Print a Markdown table, flushing each row as soon as it is computed.

    Args:
        columns: The column headings.
        rows: The cells of each row.
    """
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def silence_transformers() -> None:
    """Disable transformers' warnings and progress bars."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()


def _read_synchronised_clock() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()
