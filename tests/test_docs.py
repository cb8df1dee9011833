"""The manual names what exists, and its commands run."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bert_jax.config import Settings, key_types
from bert_jax.model.config import ModelConfig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a cluster or a TPU, or are the tests and benchmarks themselves.
NOT_RUN = re.compile(r"scripts/|coordinator_address|benchmarks|pip install")
# `train` is cut short; everything else runs as written.
SHORT = """set -e
bert-jax() {
  command bert-jax "$@" $([ "$1" != train ] || echo --config.train.steps=3)
}
"""


def test_every_key_is_documented_and_every_documented_key_exists():
    keys = key_types(Settings).keys()
    assert keys <= set(re.findall(r"`([\w.]+)`", (ROOT / "docs/config.md").read_text()))
    pattern = r"(?:`|--config\.)((?:data|train|vocab|vectors|head|mesh)\.[a-z_]+)\b"
    named = {key for page in PAGES for key in re.findall(pattern, page.read_text())}
    assert {
        key for key in named - keys if not key.endswith((".py", ".txt", ".csv", ".safetensors"))
    } == set()
    assert {*re.findall(r"--config\.model\.(\w+)", "".join(map(Path.read_text, PAGES)))} <= {
        *key_types(ModelConfig)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]


@pytest.mark.skipif(not os.environ.get("THOROUGH"), reason="set THOROUGH=1 for ten minutes more")
def test_the_commands_and_python_examples_run_in_order(shared_data, tmp_path):
    def lines(name, count):
        return (shared_data / name).read_text(encoding="utf-8").splitlines()[:count]

    rows = [
        (n, text, len(text) % 2)
        for n, (text, *_) in enumerate(csv.reader(lines("goemotions/dev.tsv", 200), delimiter="\t"))
    ]
    names = "reviews", "train", "test", "other", "new"
    tables = {name: [("id", "text", "label"), *rows] for name in names}
    tables["texts"] = [("id", "review", "label"), *rows]
    tables["pairs"] = [("source", "target"), *((text[:30], text[:20]) for _, text, _ in rows)]
    for name, table in tables.items():
        with (tmp_path / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(table)
    texts = {name: [text for _, text, _ in rows[:20]] for name in ("other", "held_out")}
    texts |= {"corpus": lines("wikitext2/wiki.valid.raw", 2000), "masked": ["It is [MASK]."]}
    for name, text in (texts | {"well-spaced": lines("ud_korean_gsd/gsd_dev.txt", 500)}).items():
        (tmp_path / f"{name}.txt").write_text("\n".join(text), encoding="utf-8")

    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for page in PAGES:
        for kind, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S):
            if not NOT_RUN.search(code):
                program = (
                    ["bash", "-c", SHORT + code] if kind == "sh" else [sys.executable, "-c", code]
                )
                subprocess.run(program, cwd=tmp_path, env=os.environ | path, check=True)
        (tmp_path / "predictions.csv").unlink(missing_ok=True)
        shutil.rmtree(tmp_path / "runs/base", ignore_errors=True)
