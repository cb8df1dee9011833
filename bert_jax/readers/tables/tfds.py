"""Reads a split of a prepared TensorFlow data set, named `tfds:NAME/SPLIT`, as a table."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bert_jax.errors import UserError
from bert_jax.readers.tables.formats import Format
from bert_jax.readers.tables.structured import Record, flatten
from bert_jax.readers.tables.table import Table, from_records
from bert_jax.system import bucket
from bert_jax.system.tensorflow import tensorflow

_PREFIX = "tfds:"


def is_tfds(source: str) -> bool:
    return source.startswith(_PREFIX)


def tfds_table(source: str) -> Table:
    name, _, split = source.removeprefix(_PREFIX).rpartition("/")
    if not name or not split:
        raise UserError(f"'{source}' is incomplete. Write tfds:NAME/SPLIT, as in tfds:snli/train.")
    tfds = offline_tfds()
    builder = _prepared(tfds, name)
    features = builder.info.features
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    try:
        examples = builder.as_dataset(split=split, shuffle_files=False, read_config=in_order)
    except NotImplementedError:
        raise UserError(f"{source} cannot be streamed. Prepare it as TFRecord files.") from None
    except (AssertionError, KeyError, ValueError):
        raise UserError(
            f"{source}: there are no examples in a split '{split}'. "
            f"Choose one of these, or a slice of it: {', '.join(builder.info.splits)}."
        ) from None

    def records() -> Iterator[Record]:
        try:
            for number, example in enumerate(tfds.as_numpy(examples), 1):
                yield number, flatten(_plain(example, features))
        except tensorflow().errors.OpError:
            raise UserError(
                f"{source}: a file in {builder.data_dir} is missing or damaged. Prepare it again."
            ) from None

    table = from_records(source, Format("TensorFlow data set"), records)
    names = {key: feature.names for key, feature in features.items() if hasattr(feature, "names")}
    return replace(table, class_names=names)


def offline_tfds() -> Any:
    """tensorflow_datasets, kept from probing its bucket and GitHub.

    It then has no reason to look for credentials. NO_GCE_CHECK would also withhold a cloud
    machine's own from the user's buckets, in the whole process.
    """
    tensorflow()
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import visibility
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])  # no community index
    return tfds


def _prepared(tfds: Any, name: str) -> Any:
    from tensorflow_datasets.core import constants, read_only_builder

    folder = os.path.expanduser(constants.get_default_data_dir())  # noqa: PTH111 (or a URL)
    if bucket.in_bucket(folder):
        bucket.client(folder)  # It explains a bucket that is out of reach.
    try:
        return read_only_builder.builder_from_files(name, data_dir=folder)
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise UserError(
            f"There is no prepared data set '{name}' in {folder}. Check the name, set "
            f"TFDS_DATA_DIR, or prepare it with tensorflow_datasets.load('{name}')."
        ) from None


def _plain(value: Any, feature: Any) -> Any:
    """An example in Python's own types, with its classes by name."""
    if isinstance(value, dict):
        return {key: _plain(item, feature[key]) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "to_list"):  # a ragged tensor
        return [_plain(item.numpy() if hasattr(item, "numpy") else item, feature) for item in value]
    if value.ndim:
        return [_plain(item, feature) for item in value]
    if hasattr(feature, "names"):
        return feature.int2str(int(value)) if value >= 0 else ""  # -1 hides a test set's labels.
    return str(value) if value.dtype.kind == "f" else value.item()  # 0.1, and not 0.10000000149
