"""The manual names what exists, and its commands run."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bert_jax.config import Settings, key_types
from bert_jax.model.config import ModelConfig
from scripts import write_key_reference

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


def code_blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def test_the_reference_of_keys_is_current():
    page = write_key_reference.PAGE.read_text(encoding="utf-8")
    assert page == write_key_reference.updated_page(), "Run python -m scripts.write_key_reference"


def test_every_key_that_a_page_names_exists():
    keys = key_types(Settings).keys()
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


def test_the_readmes_examples_run_on_a_toy_model(
    command, toy_keys, documents, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("corpus.txt").write_text("\n".join(documents[:200]), encoding="utf-8")
    rows = [(number, text[:60], number % 2) for number, text in enumerate(documents[:40])]
    write_table(Path("reviews.csv"), [("id", "text", "label"), *rows])
    write_table(Path("new.csv"), [("id", "text"), (7, "A new text."), (9, "Another one.")])
    short = {"train.steps": 2, "train.precision": "float32", "train.dropout": False}
    small = {key: value for key, value in toy_keys.items() if key != "data.train"}
    small |= {"model.num_hidden_layers": 1, "train.start": "random"}
    keys = {"pretrain:tiny": small | short, "classify": short}

    blocks = code_blocks(ROOT / "README.md")
    for line in "".join(code for kind, code in blocks if kind == "sh").splitlines():
        if line.startswith("bert-jax "):
            verb, *arguments = shlex.split(line, comments=True)[1:]
            command(verb, *arguments, keys=keys[arguments[1]] if verb == "train" else None)
    with Path("predictions.csv").open(encoding="utf-8-sig") as file:
        predictions = list(csv.DictReader(file))
    assert [row["id"] for row in predictions] == ["7", "9"]
    assert {row["label"] for row in predictions} <= {"0", "1"}
    assert Path("runs/classify/report.html").exists()

    (python,) = (code for kind, code in blocks if kind == "python")
    variables = {}
    exec(python.replace("sentence-transformers/all-MiniLM-L6-v2", "runs/mine"), variables)
    assert variables["vectors"].shape == (2, toy_keys["model.hidden_size"])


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
        write_table(tmp_path / f"{name}.csv", table)
    texts = {name: [text for _, text, _ in rows[:20]] for name in ("other", "held_out")}
    texts |= {"corpus": lines("wikitext2/wiki.valid.raw", 2000), "masked": ["It is [MASK]."]}
    for name, text in (texts | {"well-spaced": lines("ud_korean_gsd/gsd_dev.txt", 500)}).items():
        (tmp_path / f"{name}.txt").write_text("\n".join(text), encoding="utf-8")

    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for page in PAGES:
        for kind, code in code_blocks(page):
            if not NOT_RUN.search(code):
                program = (
                    ["bash", "-c", SHORT + code] if kind == "sh" else [sys.executable, "-c", code]
                )
                subprocess.run(program, cwd=tmp_path, env=os.environ | path, check=True)
        (tmp_path / "predictions.csv").unlink(missing_ok=True)
        shutil.rmtree(tmp_path / "runs/base", ignore_errors=True)
