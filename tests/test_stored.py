"""What earlier releases wrote, with what they computed from it, must open in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import bert_jax
from bert_jax.presets import load_settings
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.training.writers import read_metrics


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("stored/version-*")), ids=lambda path: path.name
)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    corpus = json.dumps(str(Path("corpus.txt").resolve()))
    for path in Path("run").glob("*.json"):  # A run records where its data lay.
        path.write_text(path.read_text().replace('"corpus.txt"', corpus))
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("step", [None, 4])
def test_a_model_and_a_checkpoint_compute_what_they_did(expected, step):
    model = bert_jax.load("run", "float32", step)
    np.testing.assert_allclose(model.embed("A dog sees 밥을."), expected["vector"], atol=1e-5)
    if "loss" in expected:
        assert model.evaluate("corpus.txt")["loss"] == pytest.approx(expected["loss"], abs=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
def test_a_run_resumes_from_its_records_by_the_same_command(expected):
    bert_jax.fit(
        load_settings(expected.get("task", "pretrain"), expected["keys"] | {"train.steps": 8}),
        "run",
    )
    last = read_metrics(Path("run/metrics.jsonl"))[-1]
    assert (last["step"], last["loss"]) == (8, pytest.approx(expected["loss_at_step_8"], abs=1e-4))


@pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
def test_a_runs_config_is_accepted_and_its_data_is_still_guarded(expected):
    corpus = Path("corpus.txt")
    text = corpus.read_bytes()
    for _ in ("by its own hashes", "by today's"):
        corpus.write_bytes(text.replace(b"dog", b"cat", 1))
        with pytest.raises(bert_jax.UserError, match=r"the files of data\.train"):
            bert_jax.fit("run/config.json", "run")
        corpus.write_bytes(text)
        assert bert_jax.fit("run/config.json", "run")["steps"] == 4
