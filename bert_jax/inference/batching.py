"""Running a model over examples of any number and length, packed, in a few compiled shapes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.config import PrecisionName
from bert_jax.devices import hardware
from bert_jax.devices.kernels import choose_kernels
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import ROWS, WHOLE, make_mesh, per_device, place
from bert_jax.model.bert import Bert, Params, by_path, from_paths, run
from bert_jax.rows.packing import assign_rows, numbered, pack, select, unpack
from bert_jax.saved.bundle import Bundle

Infer = Callable[[Bert, Batch], Outputs]  # Equal ones share their compiled programs.
_SEGMENTS = "encoder/embeddings/types"
_SHORTEST = 16
_SHORT = 64  # Shorter rows would save little attention, and pack worse.


class Runner:
    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        self.mesh = make_mesh()
        config = bundle.config.with_dropout(hidden=False, attention=False)
        self.bert = Bert(config, choose_kernels(config, Devices.here(), precision))
        operands = self.bert.kernels.precision.operands
        cast = {  # once, rather than in every pass
            path: array.astype(operands, order="C")
            for path, array in by_path(bundle.params).items()
            if path.startswith("encoder") and path.endswith("kernel")
        }
        if bundle.is_imported and not bundle.head.tokenizer.conventions.has_segments:
            # Its library puts every token in the first segment.
            cast[_SEGMENTS] = by_path(bundle.params)[_SEGMENTS][:1].repeat(
                config.type_vocab_size, 0
            )
        self.params = place(from_paths(by_path(bundle.params) | cast), self.mesh, WHOLE)
        self._run = jax.jit(
            self._infer, static_argnums=1, compiler_options=hardware.compiler_options()
        )

    def _infer(self, params: Params, infer: Infer, batch: Batch) -> Outputs:
        def on_device(params: Params, batch: Batch) -> Outputs:
            return run(self.bert, params, infer, batch)

        return per_device(on_device, self.mesh, (WHOLE, ROWS), ROWS)(params, batch)

    def __call__(self, infer: Infer, examples: Examples) -> Outputs:
        if not len(examples.lengths):
            return self._empty(infer, examples)

        return unpack(self._compute(infer, self._batches(numbered(examples))))

    def warm_up(self, infer: Infer, examples: Examples, max_length: int) -> None:
        """Compiles each shape that a lone example can take, given one with the same labels."""
        one = numbered(select(examples, np.arange(1)))
        lengths = {_power_of_two(max(n, one.lengths[0], _SHORTEST)) for n in range(max_length + 1)}
        self._compute(infer, (pack(one, length).padded(self.mesh.size) for length in lengths))

    def _compute(self, infer: Infer, batches: Iterable[Batch]) -> list[tuple[Batch, Outputs]]:
        def compute(batch: Batch) -> tuple[Batch, Outputs]:
            outputs = self._run(self.params, infer, place(batch, self.mesh, ROWS))
            return batch, jax.device_get(outputs)

        if len(batches := list(batches)) == 1:
            return [compute(*batches)]
        # With two passes under way, the device has work while one waits for its slowest part.
        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(compute, batches))

    def _batches(self, examples: Examples) -> Iterator[Batch]:
        for rows in _in_short_rows(examples):
            most = hardware.inference_rows(rows.ids.shape[1])
            size = self.mesh.size * min(most, _power_of_two(rows.rows / self.mesh.size))
            slots = _power_of_two(rows.lengths.shape[1])
            for start in range(0, rows.rows, size):
                yield rows.take(slice(start, start + size)).padded(size, slots)

    def _empty(self, infer: Infer, examples: Examples) -> Outputs:
        """No rows, of the right shapes and types."""
        batch = pack(examples, _SHORTEST).padded(self.mesh.size)
        shapes = self._run.eval_shape(self.params, infer, batch)
        return jax.tree.map(lambda leaf: np.zeros((0, *leaf.shape[2:]), leaf.dtype), shapes)


def _in_short_rows(examples: Examples) -> Iterator[Batch]:
    """Attention costs more in longer rows. So rows of each length are only for the examples that
    need it, and the shorter ones that fill their gaps."""
    while True:
        lengths = examples.lengths
        length = _power_of_two(max(lengths.max(), min(lengths.sum(), _SHORT), _SHORTEST))
        rows = assign_rows(lengths, length)
        later = ~np.isin(rows, rows[lengths > length // 2])
        # Too few would not repay another compilation.
        if length <= _SHORT or lengths[later].sum() < 4 * _SHORT * hardware.inference_rows(_SHORT):
            yield pack(examples, length, rows)
            return
        yield pack(select(examples, np.flatnonzero(~later)), length, rows[~later])
        examples = select(examples, np.flatnonzero(later))


def _power_of_two(size: float) -> int:
    return 2 ** max(0, int(np.ceil(np.log2(size))))
