from types import SimpleNamespace

import jax
import pytest

from bert_jax.devices.kinds import Devices
from bert_jax.errors import UserError


@pytest.mark.parametrize(
    ("name", "platform", "count"),
    [
        ("H100-8", "cuda", 8),
        ("a100-40gb-4", "cuda", 4),
        ("v5litepod-256", "tpu", 256),
        ("v4-32", "tpu", 16),
    ],
)
def test_a_name_gives_as_many_devices_as_jax_would_find(name, platform, count):
    devices = Devices.named(name)
    assert (devices.platform, devices.count) == (platform, count)


@pytest.mark.parametrize(
    ("name", "message"), [("h100", "a kind and a count"), ("h100-0", "a count"), ("h10-8", "h100")]
)
def test_a_wrong_name_says_what_to_write(name, message):
    with pytest.raises(UserError, match=message):
        Devices.named(name)


@pytest.mark.parametrize(
    ("kind", "generation", "teraflops"),
    [
        ("TPU v3", 3, None),
        ("TPU v4 lite", 4, None),
        ("TPU v5 lite", 5, 197),
        ("TPU v5", 5, 459),
        ("TPU7x", 7, None),
        ("NVIDIA H100 80GB HBM3", 9, 989),
        ("NVIDIA H100 PCIe", 9, None),
    ],
)
def test_only_a_known_device_has_a_peak(monkeypatch, kind, generation, teraflops):
    device = SimpleNamespace(
        platform="tpu" if "TPU" in kind else "gpu",
        device_kind=kind,
        compute_capability="9.0",
        client=SimpleNamespace(platform_version="cuda 13000"),
        memory_stats=lambda: {"bytes_limit": 100},
    )
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    found = Devices.here()
    assert (found.generation, found.peak_flops) == (generation, teraflops and teraflops * 1e12)
