"""The one packer: token spans become examples, and examples share rows."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from bert_jax.batch import Batch, Examples, Labels, Outputs, map_arrays
from bert_jax.text.tokenizer import Tokenizer

PREDICTIONS = "predictions"  # an example label: how many of a row's prediction slots it takes
HELD_OUT = "held_out"  # an example label: whether a trial run leaves it out


def frame(
    ids: np.ndarray, first: np.ndarray, second: np.ndarray | None, tokenizer: Tokenizer
) -> Examples:
    """`[CLS] first [SEP] second [SEP]` for [examples, 2] arrays of (start, stop) in `ids`.

    A second span that starts at -1 is absent, along with its [SEP].
    """
    second = np.full_like(first, -1) if second is None else second
    source = np.append(ids, [tokenizer.cls_id, tokenizer.sep_id]).astype(np.int32)
    cls, sep = (np.full(len(first), len(ids) + offset) for offset in (0, 1))
    one, paired = np.ones(len(first), int), second[:, 0] >= 0
    starts = np.stack([cls, first[:, 0], sep, second[:, 0], sep], axis=1)
    sizes = np.stack([one, np.diff(first)[:, 0], one, np.diff(second)[:, 0], paired], axis=1)
    tokens = source[ranges(starts.ravel(), sizes.ravel())]
    return Examples(tokens, sizes.sum(1), sizes[:, :3].sum(1), {}, {})


def assign_rows(lengths: np.ndarray, row_length: int) -> np.ndarray:
    """The row of each example, taking the longest first.

    Dealing each to the emptiest row gives rows about equally many examples, so that few slots
    suffice. Where that takes over 2% more rows than the tightest fit, that is used instead.
    """
    order = np.argsort(-lengths, kind="stable")
    longest_first = lengths[order].tolist()
    assigned = _fit_tightly(longest_first, row_length)
    opened = fewest = max(assigned, default=-1) + 1
    while opened <= 1.02 * fewest:
        dealt = _deal(longest_first, opened, row_length)
        needed = max(dealt, default=-1) + 1
        if needed <= opened:
            assigned = dealt
            break
        # Rows opened late would be crowded with the shortest examples. Open them at the start.
        opened = max(needed, round(1.002 * opened))
    rows = np.empty(len(lengths), int)
    rows[order] = assigned
    return rows


def _fit_tightly(lengths: list[int], row_length: int) -> list[int]:
    rooms: list[int] = []  # sorted, each once
    rows_with: dict[int, list[int]] = defaultdict(list)
    assigned, opened = [], 0
    for length in lengths:
        place = bisect_left(rooms, length)
        if place == len(rooms):
            row, room, opened = opened, row_length, opened + 1
        else:
            room = rooms[place]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rooms[place]
        if not rows_with[room - length]:
            insort(rooms, room - length)
        rows_with[room - length].append(row)
        assigned.append(row)
    return assigned


def _deal(lengths: list[int], opened: int, row_length: int) -> list[int]:
    loads = [(0, row) for row in range(opened)]
    assigned = []
    for length in lengths:
        load, row = loads[0]
        if load + length <= row_length:
            heapq.heapreplace(loads, (load + length, row))
        else:
            row = len(loads)
            heapq.heappush(loads, (length, row))
        assigned.append(row)
    return assigned


def pack(examples: Examples, row_length: int, rows: np.ndarray | None = None) -> Batch:
    """Lays each example into its row, which `assign_rows` chooses unless given."""
    lengths = examples.lengths
    rows = assign_rows(lengths, row_length) if rows is None else rows
    _, rows, counts = np.unique(rows, return_inverse=True, return_counts=True)
    slots = np.empty_like(rows)
    slots[np.argsort(rows, kind="stable")] = ranges(np.zeros_like(counts), counts)

    def by_example(values: np.ndarray) -> np.ndarray:
        laid = np.zeros((len(counts), counts.max(initial=1), *values.shape[1:]), values.dtype)
        laid[rows, slots] = values
        return laid

    row_lengths = by_example(lengths.astype(np.int32))
    places = ranges(rows * row_length + row_lengths.cumsum(1)[rows, slots] - lengths, lengths)

    def by_token(values: np.ndarray) -> np.ndarray:
        laid = np.zeros((len(counts) * row_length, *values.shape[1:]), values.dtype)
        laid[places] = values
        return laid.reshape(len(counts), row_length, *values.shape[1:])

    return Batch(
        by_token(examples.ids),
        row_lengths,
        by_example(examples.first_lengths.astype(np.int32)),
        {name: by_token(values) for name, values in examples.token_labels.items()},
        {name: by_example(values) for name, values in examples.example_labels.items()},
    )


def examples_of(batch: Batch) -> Examples:
    """The inverse of `pack`, row by row."""
    used, real = batch.lengths > 0, batch.real
    labels = _taken(batch.token_labels, real), _taken(batch.example_labels, used)
    return Examples(batch.ids[real], batch.lengths[used], batch.first_lengths[used], *labels)


def without_held_out(batch: Batch) -> Batch:
    """Rows of the same shape, without the examples that are labelled `HELD_OUT`."""
    examples = examples_of(batch)
    kept = np.flatnonzero(~examples.example_labels[HELD_OUT])
    rows = np.nonzero(batch.lengths)[0][kept]
    return pack(select(examples, kept), batch.ids.shape[1], rows).padded(*batch.lengths.shape)


def redeal(batch: Batch, random: np.random.Generator) -> Batch:
    """Gives each example new neighbours, by exchanging places among equally long ones.

    The rows keep their shape and their number of predictions, so every epoch has the same plan.
    """
    used, real = batch.lengths > 0, batch.real
    lengths = batch.lengths[used]
    sources = np.empty(len(lengths), int)
    predictions: Any = batch.example_labels.get(PREDICTIONS, batch.lengths)
    kinds = predictions[used], lengths
    sources[np.lexsort(kinds)] = np.lexsort((random.random(len(lengths)), *kinds))
    tokens = token_places(lengths, sources)

    def moved(
        array: np.ndarray, filled: np.ndarray = used, order: np.ndarray = sources
    ) -> np.ndarray:
        result = np.zeros_like(array)
        result[filled] = array[filled][order]
        return result

    return Batch(
        moved(batch.ids, real, tokens),
        batch.lengths,
        moved(batch.first_lengths),
        {name: moved(array, real, tokens) for name, array in batch.token_labels.items()},
        {name: moved(array) for name, array in batch.example_labels.items()},
    )


def numbered(examples: Examples, first: int = 0) -> Examples:
    """Labels each example with its number, by which `unpack` restores their order."""
    numbers = np.arange(first, first + len(examples.lengths), dtype=np.int32)
    return examples._replace(example_labels=examples.example_labels | {"number": numbers})


def unpack(results: Iterable[tuple[Batch, Outputs]]) -> Outputs:
    """The outputs of numbered examples, out of their rows and in order."""
    parts, numbers, lengths = [], [], []
    for batch, (per_token, per_example) in results:
        used, real = batch.lengths > 0, batch.real
        parts.append(
            Outputs(
                {name: values[real] for name, values in per_token.items()},
                {name: values[used] for name, values in per_example.items()},
            )
        )
        numbers.append(batch.example_labels["number"][used])
        lengths.append(batch.lengths[used])
    order = np.argsort(np.concatenate(numbers))
    tokens = token_places(np.concatenate(lengths), order)
    per_token, per_example = map_arrays(lambda *arrays: np.concatenate(arrays), *parts)
    return Outputs(_taken(per_token, tokens), _taken(per_example, order))


def select(examples: Examples, chosen: np.ndarray) -> Examples:
    tokens = token_places(examples.lengths, chosen)
    return Examples(
        examples.ids[tokens],
        examples.lengths[chosen],
        examples.first_lengths[chosen],
        _taken(examples.token_labels, tokens),
        _taken(examples.example_labels, chosen),
    )


def token_places(lengths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Where the tokens of the chosen sequences lie, among sequences laid end to end."""
    return ranges((lengths.cumsum() - lengths)[chosen], lengths[chosen])


def _taken(arrays: Labels, places: np.ndarray) -> Labels:
    return {name: array[places] for name, array in arrays.items()}


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each pair, laid end to end."""
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
