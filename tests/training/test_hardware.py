from types import SimpleNamespace

import jax
import pytest

from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.training import hardware


@pytest.mark.parametrize(
    ("backend", "dropout", "length", "kernel"),
    [
        ("gpu", 0, 128, "cudnn"),
        ("gpu", 0.1, 128, "plain"),
        ("tpu", 0, 512, "splash"),
        ("tpu", 0, 128, "plain"),
        ("cpu", 0, 512, "plain"),
    ],
)
def test_the_default_kernel_computes_what_the_config_asks(
    monkeypatch, backend, dropout, length, kernel
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: True)
    config = ModelConfig(100, attention_probs_dropout_prob=dropout)
    attend = hardware.choose_kernels(config, training=True, row_length=length).attend
    assert getattr(attend, "name", "plain") == kernel


def test_a_kernel_named_by_the_user_fails_loudly():
    with pytest.raises(UserError, match="splash needs a TPU and no attention dropout"):
        hardware.choose_kernels(ModelConfig(100), "bfloat16", "splash", training=True)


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
    with pytest.raises(UserError, match=r'pip install "jax\[cuda13\]"'):
        hardware.require_usable_gpu()
    config.values["jax_platforms"] = "cpu"
    hardware.require_usable_gpu()
