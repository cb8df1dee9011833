from types import SimpleNamespace

import pytest

from bert_jax.devices import hardware
from bert_jax.errors import UserError


def test_a_gpu_that_jax_cannot_use_stops_training_unless_the_cpu_was_asked_for(
    monkeypatch, tmp_path
):
    config = SimpleNamespace(values={"jax_platforms": None})
    monkeypatch.setattr(
        hardware, "jax", SimpleNamespace(default_backend=lambda: "cpu", config=config)
    )
    monkeypatch.setattr(hardware, "_DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "nvidia0").touch()
    with pytest.raises(UserError, match=r'"jax\[cuda13\]".*V100.*"jax\[cuda12\]"'):
        hardware.require_usable_gpu()
    config.values["jax_platforms"] = "cpu"
    hardware.require_usable_gpu()
