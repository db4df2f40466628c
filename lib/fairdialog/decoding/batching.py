"""Apply a function in batches that fit a token budget, in one process or sharded over several."""

import gc
import logging
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Job = TypeVar("Job", bound=Callable[..., Any])
Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

LOG_INTERVAL_SECONDS = 20
_is_sharded = ContextVar("is_sharded", default=False)


def scale_token_budget(device: torch.device, token_count: int) -> int:
    """Scale a budget that suits a CPU's caches to a device. An accelerator needs larger batches.

    Args:
        device: The device that will process the batches.
        token_count: The budget for a CPU.

    Returns:
        `token_count` for a CPU, and 16 times that for any other device.
    """
    return token_count if device.type == "cpu" else 16 * token_count


def map_unique(function: Callable[[list[Key]], Iterable[Result]], items: Sequence[Key]) -> list[Result]:
    """Call a batch function once on the unique items, and copy its results to the duplicates.

    Args:
        function: Maps a list of items to one result per item. It is not called if `items` is empty.
        items: Hashable items.

    Returns:
        One result per item, in the order of `items`.
    """
    unique_items = list(dict.fromkeys(items))
    results = dict(zip(unique_items, function(unique_items), strict=True)) if unique_items else {}
    return [results[item] for item in items]


def pack_batches(sizes: Sequence[int], budget: int, order: Sequence[int] | None = None) -> list[list[int]]:
    """Split items into batches whose padded size, the item count times the largest size, fits a budget.

    Args:
        sizes: Each item's size in tokens.
        budget: The maximum padded size. An item that exceeds it gets a batch of its own.
        order: The order in which to pack the items' indices. By default the largest item comes first, so
            that an out-of-memory error occurs early.

    Returns:
        The indices of the items in each batch.
    """
    batches: list[list[int]] = []
    max_size = 0
    for index in order or sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        max_size = max(max_size, sizes[index])
        if not batches or max_size * (len(batches[-1]) + 1) > budget:
            batches.append([])
            max_size = sizes[index]
        batches[-1].append(index)
    return batches


def pad_sequences(
    sequences: Sequence[Sequence[int]], device: torch.device, left: bool = False
) -> tuple[Tensor, Tensor]:
    """Pad sequences of token ids with 0 to the length of the longest.

    Args:
        sequences: At least one sequence.
        device: The device of the returned tensors.
        left: Whether to pad on the left instead of the right.

    Returns:
        The token ids, and a boolean attention mask that is False at padding. Both have shape [row, position].
    """
    lengths = np.array([len(sequence) for sequence in sequences])
    attention_mask = np.arange(lengths.max()) < lengths[:, None]
    attention_mask = attention_mask[:, ::-1].copy() if left else attention_mask
    token_ids = np.zeros(attention_mask.shape, dtype=np.int64)
    token_ids[attention_mask] = [token for sequence in sequences for token in sequence]
    return torch.from_numpy(token_ids).to(device), torch.from_numpy(attention_mask).to(device)


def mark_distributed(job: Job) -> Job:
    """Declare that every process may call `job` at once, and that it divides its work among them.

    Args:
        job: An importable function that does its work through `map_batches` or the training loop.

    Returns:
        The same function, with the attribute `is_distributed`, which a run's launcher checks.
    """
    job.is_distributed = True  # type: ignore[attr-defined]
    return job


@contextmanager
def enable_sharding(enabled: bool = True) -> Iterator[None]:
    """Make `map_batches` shard its batches over the torch.distributed processes inside the block.

    Every process must make the same calls. Each computes one shard and receives all results. Without an
    initialised process group, this has no effect.

    Args:
        enabled: False disables sharding, for a nested block that only one process executes.
    """
    reset_token = _is_sharded.set(enabled and dist.is_available() and dist.is_initialized())
    try:
        yield
    finally:
        _is_sharded.reset(reset_token)


def map_batches(
    function: Callable[[list[Item]], Sequence[Result]],
    items: Sequence[Item],
    batches: list[list[int]],
    description: str,
) -> list[Result]:
    """Call a function on each batch. After an out-of-memory error, halve the batch size for all the rest.

    Args:
        function: Maps a list of items to one result per item.
        items: The items.
        batches: A partition of the items' indices, as `pack_batches` returns it.
        description: The activity, such as "generating", for log messages.

    Returns:
        One result per item, in the order of `items`.

    Raises:
        RuntimeError: If torch runs out of memory on a single item.
        MemoryError: If Python runs out of memory on a single item.
    """
    rank, process_count = (dist.get_rank(), dist.get_world_size()) if _is_sharded.get() else (0, 1)
    local_batches = batches[rank::process_count]
    results: dict[int, Result] = {}
    max_batch_size = len(items)
    last_log_time = time.monotonic()
    for batch_number, pending in enumerate(local_batches, start=1):
        while pending:
            batch = pending[:max_batch_size]
            try:
                results.update(zip(batch, function([items[index] for index in batch]), strict=True))
                pending = pending[len(batch) :]
                continue
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not _is_out_of_memory(error):
                    raise
            # Free memory outside the handler, whose traceback would keep the failed batch's tensors alive.
            max_batch_size = len(batch) // 2
            log.warning("Out of memory while %s: reducing the batch size to %d.", description, max_batch_size)
            gc.collect()
            torch.cuda.empty_cache()
        if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            log.info("%s: %d of %d batches", description, batch_number, len(local_batches))
            last_log_time = time.monotonic()
    if process_count > 1:
        shards: list[Any] = [None] * process_count
        dist.all_gather_object(shards, results)
        results = {index: result for shard in shards for index, result in shard.items()}
    return [results[index] for index in range(len(items))]


def _is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has a dedicated exception type; the CPU and MPS allocators raise a plain RuntimeError.
    has_memory_type = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return has_memory_type or "can't allocate memory" in str(error) or "out of memory" in str(error)
