"""The performance page shows the recorded figures, and the peers compute as bert-jax does."""

import pytest

from benchmarks import page
from benchmarks.common import Row, Table
from benchmarks.results import Result, Results, Run

WITH = Run("CPU with bfloat16", "a new CPU", "bfloat16", "jax", "2030-01-01")
WITHOUT = Run("CPU without bfloat16", "an old CPU", "float32", "jax", "2030-01-01")
GPU = Run("GPU", "a GPU", "bfloat16", "jax", "2030-01-01")


def text(folder, name=page.PAGE):
    return (folder / name).read_text(encoding="utf-8")


def rate(ours, peer="tuned"):
    return Row("tokens/s", ours, peer, 100, target=2)


@pytest.fixture
def folder(tmp_path):
    """The real page, with one bare ratio as its only figure."""
    (tmp_path / page.PAGE).write_text(text(page.DOCS), encoding="utf-8")
    listings = [old._replace(run=1) for old in Results.read(page.DOCS / page.DATA).listings]
    bare = Result(1, "pretrain tiny", "tokens/s", "tuned", 5.5)
    Results({1: WITHOUT._replace(date="2029-01-01")}, [bare], listings).write(tmp_path / page.DATA)
    return tmp_path


def test_the_page_and_its_chart_agree_with_the_data(tmp_path):
    (tmp_path / page.PAGE).write_text(text(page.DOCS), encoding="utf-8")
    page.write(tmp_path, Results.read(page.DOCS / page.DATA))
    for name in (page.DATA, page.PAGE, page.CHART):
        assert text(page.DOCS, name) == text(tmp_path, name), "Run: python -m benchmarks.page"


def test_a_case_replaces_only_its_own_rows_on_its_own_hardware(folder):
    page.record(folder, WITH, "pretrain base; a", [rate(110), rate(120, "default")])
    page.record(folder, WITH, "pretrain base; b", [rate(130)])
    page.record(folder, WITHOUT, "pretrain base; a", [rate(90)])
    page.record(folder, WITH._replace(date="2031-01-01"), "pretrain base; a", [rate(250)])

    rows = Results.read(folder / page.DATA).rows
    assert [(row.run, row.ratio) for row in rows] == [(1, 5.5), (4, 2.5), (2, 1.3), (3, 0.9)]
    for line in (
        "| Pretraining, base | tuned PyTorch | 1.3x to 2.5x | 0.90x |  |",
        "| pretrain base; a | tokens/s | 250 | tuned, bfloat16 | 100 | 2.50 | 2, met | 4 |",
        "| pretrain base; a | tokens/s | 90 | tuned, float32 | 100 | 0.90 | 2, **short** | 3 |",
    ):
        assert line in text(folder)


def test_new_figures_displace_a_bare_ratio_and_then_its_run(folder):
    page.record(folder, WITHOUT, "pretrain tiny; a", [rate(400)])
    assert "| Pretraining, tiny | tuned PyTorch |  | 4.0x |  |" in text(folder)
    for name in ("scale", "pipeline"):
        assert "2029-01-01" in text(folder)
        table = Table("Command")
        table.row(name)
        page.record_listing(folder, WITHOUT, name, table)
        assert f"| Command |\n| --- |\n| {name} |" in text(folder)
    assert "2029-01-01" not in text(folder)


def test_the_summary_counts_the_faster_of_two_stock_peers(folder):
    rows = [rate(300, "compiled"), rate(150, "eager"), rate(50, "rewritten")]
    page.record(folder, GPU, "classify base; short texts", rows)
    assert "| Fine-tuning, base | tuned PyTorch |  |  | 1.5x |" in text(folder)


@pytest.mark.parametrize(("has_it", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_the_peers_use_bfloat16_only_on_a_cpu_that_has_it(monkeypatch, has_it, precision):
    import torch

    from benchmarks import torch_peer

    monkeypatch.setattr(torch_peer, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    with torch_peer.autocast():
        product = torch.ones(2, 2) @ torch.ones(2, 2)
    assert product.dtype == torch_peer.inference_dtype() == getattr(torch, precision)
