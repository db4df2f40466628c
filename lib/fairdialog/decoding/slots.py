"""The interface between the decoding loops and a model, and the layout in which slots share a source.

A slot is one continuation of one source: one beam of one branch of a request.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Source = tuple[int, ...]
SlotIndices = NDArray[np.int64]


class Prompt(NamedTuple):
    """The model's input for one branch of a request.

    Attributes:
        source: An encoder's input, or all but the last token of a causal model's input. It is processed
            once, however many continuations it has.
        start_token_id: The start token, which is fed to the model to predict the reply's first token.
    """

    source: Source
    start_token_id: int


class Stepper(Protocol):
    """A model and its cache, with one continuation per slot. Initially there is one slot per source."""

    def select_slots(self, slots: SlotIndices) -> None:
        """Keep only the given slots.

        Args:
            slots: For each new slot, the index of the slot that it continues. An index may be repeated.
        """

    def reorder_slots(self, parents: Tensor) -> None:
        """Give each slot the history of another slot of the same source, without a device synchronisation.

        Args:
            parents: For each slot, the index of the slot that it continues.
        """

    def append_tokens(self, tokens: Tensor) -> Tensor:
        """Run the model on new tokens, and add them to the cache.

        Args:
            tokens: Token ids, of shape [slot, position].

        Returns:
            Logits, of shape [slot, position, vocabulary].
        """


class SlotGrid:
    """Slots arranged as [row, column], with one row per source, so that they attend to one copy of it.

    Args:
        slot_rows: For each slot, the row of its source.
        row_count: The number of rows, some of which may have no slot.
        device: The device of the index tensors.

    Attributes:
        column_count: The largest number of slots in a row.
        cells: For each slot, its index in the flattened grid.
        slots: For each cell of the flattened grid, its slot. An empty cell repeats slot 0, and is ignored.
        is_dense: Whether the slots fill the grid in order, so that folding needs no copy.
    """

    def __init__(self, slot_rows: SlotIndices, row_count: int, device: torch.device) -> None:
        self.slot_rows, self.row_count, self.device = slot_rows, row_count, device
        counts = np.bincount(slot_rows, minlength=row_count)
        self.column_count = int(counts.max())
        row_starts = np.repeat(counts.cumsum() - counts, counts)
        columns = np.empty_like(slot_rows)
        columns[np.argsort(slot_rows, kind="stable")] = np.arange(len(slot_rows)) - row_starts
        cells = slot_rows * self.column_count + columns
        self.is_dense = np.array_equal(cells, np.arange(row_count * self.column_count))
        slots = np.zeros(row_count * self.column_count, dtype=np.int64)
        slots[cells] = np.arange(len(cells))
        self.cells, self.slots = torch.from_numpy(cells).to(device), torch.from_numpy(slots).to(device)

    def select_slots(self, slots: SlotIndices) -> tuple["SlotGrid", Tensor | None]:
        """Build the grid of a selection of slots.

        Unused rows are dropped only once they are an eighth of all rows, because the cache is then copied.

        Args:
            slots: For each new slot, the index of the slot that it continues.

        Returns:
            The new grid, and the indices of the rows that it keeps, or None if it keeps all of them.
        """
        slot_rows = self.slot_rows[slots]
        used_rows, inverse = np.unique(slot_rows, return_inverse=True)
        if 8 * len(used_rows) > 7 * self.row_count:
            return SlotGrid(slot_rows, self.row_count, self.device), None
        return SlotGrid(inverse, len(used_rows), self.device), torch.from_numpy(used_rows).to(self.device)

    def fold_slots(self, values: Tensor) -> Tensor:
        """Arrange per-slot values in the grid.

        Args:
            values: Shape [slot, ...].

        Returns:
            The values, of shape [row, column, ...].
        """
        cell_values = values if self.is_dense else values.index_select(0, self.slots)
        return cell_values.unflatten(0, (self.row_count, self.column_count))

    def unfold_slots(self, values: Tensor) -> Tensor:
        """Invert `fold_slots`, dropping the empty cells.

        Args:
            values: Shape [row, column, ...].

        Returns:
            The values, of shape [slot, ...].
        """
        cell_values = values.flatten(0, 1)
        return cell_values if self.is_dense else cell_values.index_select(0, self.cells)


def flatten_lists(lists: Sequence[Sequence[Any]]) -> list[Any]:
    """Remove one level of nesting.

    Args:
        lists: A sequence of sequences.

    Returns:
        Their concatenation.
    """
    return [item for items in lists for item in items]
