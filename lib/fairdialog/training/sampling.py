"""Sample training rows by weight, and group them into batches of similar length."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

BATCHES_PER_POOL = 36  # the number of batches whose examples are sorted by length together


class TrainingExample(Protocol):
    """An encoded row, as far as batching needs to know it."""

    @property
    def input_length(self) -> int:
        """The number of input tokens."""

    @property
    def target_count(self) -> int:
        """The number of terms in the example's summed loss."""


Example = TypeVar("Example", bound=TrainingExample)


def compute_balanced_weights(
    sources: pd.Series, classes: pd.Series, shares: Mapping[Any, float], power: float | Mapping[Any, float]
) -> NDArray[np.float64]:
    """Compute sampling probabilities that give each source a fixed share and oversample its rare classes.

    Args:
        sources: Each row's source, such as its corpus.
        classes: Each row's class. Missing values count as one class.
        shares: Each source's relative total weight.
        power: Within a source, a row's weight is proportional to its class's row count ** -power. 0 weights
            all rows equally, and 1 all classes. A mapping gives one value per source.

    Returns:
        One probability per row. They sum to 1.
    """
    counts = sources.groupby([sources, classes], dropna=False).transform("size")
    weights = counts ** -(sources.map(power) if isinstance(power, Mapping) else float(power))
    weights *= sources.map(shares) / weights.groupby(sources).transform("sum")
    return (weights / weights.sum()).to_numpy()


def sample_rows(weights: NDArray[np.float64], round_size: int, rng: np.random.Generator) -> Iterator[int]:
    """Sample rows by systematic sampling, which repeats a row within a round as rarely as its weight allows.

    Args:
        weights: Each row's relative sampling weight.
        round_size: The number of draws in a round.
        rng: The random number generator.

    Yields:
        Row indices, indefinitely.
    """
    while True:
        order = rng.permutation(len(weights))
        bin_edges = np.cumsum(weights[order])
        points = (np.arange(round_size) + rng.random()) * bin_edges[-1] / round_size
        bins = np.searchsorted(bin_edges, points).clip(max=len(order) - 1)
        yield from rng.permutation(order[bins]).tolist()


def sample_batches(
    rows: Iterator[int],
    encode: Callable[[list[int]], Sequence[Example]],
    batch_size: int,
    step_count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[list[Example], float]]:
    """Build batches of examples with similar lengths, to minimise padding.

    A pool of examples is sorted by target count and split into buckets, each of which is sorted by input
    length. The pool's batches are then shuffled.

    Args:
        rows: An iterator over row indices, such as `sample_rows` returns.
        encode: Converts row indices to examples.
        batch_size: The number of examples in a batch.
        step_count: The number of batches.
        rng: The random number generator.

    Yields:
        A batch, and the divisor of its summed loss. The divisor is the mean target count of the pool's
        batches, because a batch's own count would give short replies more weight.
    """
    for first_step in range(0, step_count, BATCHES_PER_POOL):
        batch_count = min(BATCHES_PER_POOL, step_count - first_step)
        pool = sorted(encode(list(islice(rows, batch_count * batch_size))), key=attrgetter("target_count"))
        loss_divisor = sum(example.target_count for example in pool) / batch_count
        bucket_size = round(batch_count**0.5) * batch_size
        if pool[0].target_count == pool[-1].target_count:
            bucket_size = len(pool)
        for start in range(0, len(pool), bucket_size):
            bucket = slice(start, start + bucket_size)
            pool[bucket] = sorted(pool[bucket], key=attrgetter("input_length"))
        for index in rng.permutation(batch_count):
            yield pool[index * batch_size : (index + 1) * batch_size], loss_divisor
