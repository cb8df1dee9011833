from dataclasses import replace

import jax
import pytest

from bert_jax.devices import kernels
from bert_jax.devices.kinds import Devices
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.attention import Mask, attend_plain
from bert_jax.model.kernels.fused_attention import Fused
from bert_jax.model.kernels.matmul import Precision

CONFIG = ModelConfig(100, 128, 1, 2, 256, attention_probs_dropout_prob=0)
AMPERE = replace(Devices.named("a100-1"), are_here=True)


def chosen(devices, config=CONFIG, **options):
    found = kernels.choose_kernels(config, devices, "bfloat16", **options)
    return getattr(found.attend, "name", "plain")


@pytest.mark.parametrize(
    ("devices", "dropout", "length", "kernel"),
    [
        (Devices.named("h100-1"), 0, 128, "cudnn"),
        (Devices.named("h100-1"), 0.1, 128, "plain"),
        (Devices.named("b200-1"), 0, 128, "cudnn"),
        (Devices.named("a100-1"), 0, 128, "cudnn"),
        (Devices.named("a100-1"), 0.1, 128, "plain"),
        (Devices("cuda", "Tesla V100", 1, 7), 0, 128, "plain"),
        (Devices.named("v4-8"), 0, 512, "splash"),
        (Devices.named("v4-8"), 0, 128, "plain"),
        (Devices("tpu", "TPU v3", 8, 3), 0, 512, "plain"),
        (Devices("cpu", "cpu", 1), 0, 512, "plain"),
    ],
)
def test_the_default_kernel_suits_the_device_and_the_config(devices, dropout, length, kernel):
    config = replace(CONFIG, attention_probs_dropout_prob=dropout)
    assert chosen(devices, config, row_length=length) == kernel


def test_what_is_named_and_cannot_serve_says_what_it_needs():
    with pytest.raises(UserError, match="splash needs a TPU from v4 on and no attention dropout"):
        chosen(AMPERE, ModelConfig(100), attention="splash")
    with pytest.raises(UserError, match="float8 needs an NVIDIA GPU from Ada"):
        kernels.choose_precision(AMPERE, "float8")


def right(query, key, value, mask):
    return attend_plain(query, key, value, mask, Precision(query.dtype, query.dtype), 0, None)


def ignoring_the_mask(query, key, value, mask):
    return right(query, key, value, Mask(mask.query_ids * 0, mask.key_ids * 0))


def with_a_wrong_gradient(query, key, value, mask):
    return right(query, jax.lax.stop_gradient(key), value, mask)


def not_finite(*inputs):
    return right(*inputs) * float("nan")


def failing_to_compile(query, *_):
    return jax.ffi.ffi_call("absent", jax.ShapeDtypeStruct(query.shape, query.dtype))(query)


def test_a_kernel_that_passes_its_check_is_used_without_a_word(monkeypatch, capsys):
    monkeypatch.setattr(kernels, "CUDNN", Fused("cudnn", right, 2))
    assert chosen(AMPERE) == "cudnn" and not capsys.readouterr().err


@pytest.mark.parametrize(
    "faulty", [ignoring_the_mask, with_a_wrong_gradient, not_finite, failing_to_compile]
)
def test_a_faulty_kernel_is_replaced_unless_it_was_named(monkeypatch, capsys, faulty):
    monkeypatch.setattr(kernels, "CUDNN", Fused("cudnn", faulty, 2))
    assert chosen(AMPERE) == "plain"
    assert "The cudnn kernel failed its check" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"failed its check .* Set train.attention=auto"):
        chosen(AMPERE, attention="cudnn")


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
@pytest.mark.parametrize("name", ["hopper", "cudnn"])
def test_this_gpus_kernels_pass_their_check(name):
    config, devices = ModelConfig(100, attention_probs_dropout_prob=0), Devices.here()
    if devices.generation < 8 or (name == "hopper" and devices.generation != 9):
        pytest.skip(f"this GPU cannot run {name}")
    assert chosen(devices, config, attention=name) == name
