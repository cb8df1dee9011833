import pytest

from bert_jax.config import DataSettings
from bert_jax.readers.labelled.sources import open_inputs


@pytest.fixture
def inputs_of(tmp_path):
    """Writes a file, and opens it. Other keywords are `data.` settings."""

    def write_and_open(content, form="text", target=None, trained=None, keep=(), **data):
        (path := tmp_path / "data").write_text(content, encoding="utf-8")
        return open_inputs(
            str(path), form, DataSettings(**data), target=target, trained=trained, keep=keep
        )

    return write_and_open
