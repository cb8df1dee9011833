"""Real signals, full disks and damage. Finished work stays, and nothing wrong goes on."""

import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bert_jax
from bert_jax.presets import load_settings
from bert_jax.rows.records import open_records
from bert_jax.saved.workdir import Workdir
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.training.writers import read_metrics
from tests import interrupting

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent"),
    # Orbax abandons the other arrays when one is damaged.
    pytest.mark.filterwarnings("ignore:Exception ignored in"),
]
PHASES = {  # the verb, and the paths that it touches in that phase
    "prepare": ("prepare", r"records\.partial"),
    "training": ("train", r"^a step$"),
    "saving": ("train", r"checkpoints/\d"),
    "model": ("train", r"\.model\.|summary"),
    "export": ("export", r"exported"),
}


@pytest.fixture(scope="module")
def commands(toy_keys):
    """The arguments of a pipeline in a folder, from text to an export."""
    keys = toy_keys | {"train.steps": 120, "train.checkpoint_every": 10, "train.eval_every": 60}

    def config(**others):
        return ["--config=pretrain", *(f"--config.{k}={v}" for k, v in (keys | others).items())]

    return lambda folder: {
        "prepare": ["prepare", *config(), f"--output={folder}/records"],
        "train": [
            "train",
            *config(**{"data.train": f"{folder}/records"}),
            f"--workdir={folder}/run",
        ],
        "export": ["export", f"{folder}/run", f"--output={folder}/exported"],
    }


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a command in a process of its own, forked from one that has made the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.interrupting", *interrupting.SLOW_IMPORTS])

    def start(arguments, *fault):
        log = tmp_path_factory.mktemp("log") / "stderr"
        process = context.Process(target=interrupting.run, args=(arguments, log, *fault))
        process.start()

        def finish():
            process.join(120)
            process.kill()
            return process.exitcode, log.read_text()

        finish.pid = process.pid
        return finish

    return start


@pytest.fixture(scope="module")
def unbroken(commands, start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    for arguments in commands(folder).values():
        code, messages = start(arguments)()
        assert code == 0, messages
    return folder


def results(folder):
    files = [*folder.glob("records/*.tfrecord"), *folder.glob("**/model.safetensors")]
    losses = [line["loss"] for line in read_metrics(folder / "run/metrics.jsonl")]
    return {path.relative_to(folder): path.read_bytes() for path in files}, losses


def assert_whole_or_absent(folder):
    if (folder / "records").exists():
        for shards in open_records(folder / "records").splits.values():
            assert [shards.read(n).rows for n in range(len(shards.sizes))] == shards.sizes
    run = Workdir(folder / "run")
    if run.last_step:
        bert_jax.load(run.path, step=run.last_step)
    for model in filter(Path.exists, (run.model, folder / "exported")):
        bert_jax.load(model)


@pytest.mark.parametrize(
    ("stop", "counts"), [(signal.SIGKILL, [5, 4, 5, 3, 3]), (signal.SIGINT, [1] * 5)], ids=str
)
def test_stopped_at_random_moments_a_pipeline_ends_as_an_unbroken_one(
    commands, start, unbroken, tmp_path, stop, counts
):
    chance, arguments, saved = random.Random(os.environ.get("SEED", 0)), commands(tmp_path), 0
    for (phase, (verb, pattern)), count in zip(PHASES.items(), counts, strict=True):
        for _ in range(count):
            # At the nth touch of such a path, or some time after where there is work enough.
            nth, most_seconds = {"training": (12, 0.003), "saving": (25, 0.01)}.get(phase, (10, 0))
            fault = stop, pattern, chance.randint(1, nth), chance.uniform(0, most_seconds)
            code, messages = start(arguments[verb], *fault)()
            assert code == (-9 if stop == signal.SIGKILL else 130), (phase, fault, messages)
            assert "Traceback" not in messages
            assert_whole_or_absent(tmp_path)
            assert saved <= (saved := Workdir(tmp_path / "run").last_step)
        if phase in ("prepare", "model", "export"):
            code, messages = start(arguments[verb])()
            assert code == 0, messages
    assert results(tmp_path) == results(unbroken)


@pytest.mark.parametrize("verb", ["prepare", "train"])
def test_a_second_run_on_one_folder_is_refused_and_disturbs_nothing(
    commands, start, unbroken, tmp_path, verb
):
    arguments = commands(tmp_path)
    if verb == "train":
        shutil.copytree(unbroken / "records", tmp_path / "records")
    first = start(arguments[verb], signal.SIGSTOP, "tfrecord.*partial|checkpoints/20", 1, 0)
    psutil = pytest.importorskip("psutil")
    while psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:
        time.sleep(0.05)
    code, messages = start(arguments[verb])()
    os.kill(first.pid, signal.SIGCONT)
    assert code == 1 and "Another run is using" in messages
    assert first()[0] == 0
    assert results(tmp_path)[0].items() <= results(unbroken)[0].items()


@pytest.mark.parametrize("fault", ["Ctrl-C to all", "a worker is killed"])
def test_prepare_with_workers_stops_with_one_line(documents, tokenizer, tmp_path, fault):
    import psutil

    if os.cpu_count() < 2:
        pytest.skip("one core takes no workers")
    (tmp_path / "a.txt").write_text("\n".join(f"{n} {x}" for n in range(120) for x in documents))
    tokenizer.save(tmp_path / "vocab")
    command = [sys.executable, "-m", "bert_jax.prepare", "--config=pretrain", "--output=r"]
    command += ["--config.data.train=a.txt", "--config.tokenizer=vocab"]
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A child keeps only "ignore".
    process = psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True)
    signal.signal(signal.SIGINT, usual)
    while process.poll() is None and not any(tmp_path.glob(".r.partial/*.tfrecord")):
        time.sleep(0.02)
    if fault == "Ctrl-C to all":
        os.killpg(process.pid, signal.SIGINT)
    else:
        max(process.children(), key=lambda child: child.memory_info().rss).kill()
    messages = process.communicate(timeout=60)[1].decode()
    assert process.returncode and not (tmp_path / "r").exists() and "Traceback" not in messages
    assert re.search("^Stopped|worker was killed", messages, re.M)


def test_a_disk_that_fills_up_stops_each_verb_and_with_room_it_goes_on(
    commands, unbroken, tmp_path
):
    alone = ["unshare", "--map-root-user", "--mount"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*alone, "mount", "-t", "tmpfs", "tmpfs", tmp_path]).returncode
    ):
        pytest.skip("needs a mount namespace of its own")
    (disk := tmp_path / "disk").mkdir()
    job = [
        sys.executable,
        interrupting.__file__,
        disk,
        json.dumps(commands(disk)),
        tmp_path / "copy",
    ]
    attempts = json.loads(
        subprocess.run([*alone, *job], stdout=subprocess.PIPE, timeout=300, check=True).stdout
    )
    for verb, messages in attempts.items():
        assert messages, f"{verb} never lacked room"
        for message in messages:
            assert re.search(r"Error: .*(No space left|check the disk)", message), message
            assert "Traceback" not in message, message
    assert results(tmp_path / "copy") == results(unbroken)


def cut(data):
    return data[: len(data) // 2]


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 16]) + data[middle + 1 :]


@pytest.fixture
def finished(toy_run, toy_keys, tmp_path):
    """A finished run, and how to train it on."""
    workdir = shutil.copytree(toy_run, tmp_path / "run")

    def extend(steps=25):
        return bert_jax.fit(load_settings("pretrain", toy_keys | {"train.steps": steps}), workdir)

    return workdir, extend


@pytest.mark.parametrize("damage", [cut, flipped])
@pytest.mark.parametrize(
    "files",
    [
        "checkpoints/20/params/**/d/*",
        "checkpoints/20/optimizer/**/d/*",
        "checkpoints/20/params/manifest.ocdbt",
        "records/train-*.tfrecord",
        "records/eval-*.tfrecord",
        "records/train-token-counts.npy",
    ],
)
def test_a_damaged_file_is_named_and_the_model_stays(finished, files, damage):
    workdir, extend = finished
    model = (workdir / "model/model.safetensors").read_bytes()
    path = max(workdir.glob(files), key=lambda path: path.stat().st_size)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(bert_jax.UserError, match=f"{path.name}|checkpoints/20 cannot be read"):
        extend()
    assert (workdir / "model/model.safetensors").read_bytes() == model


def test_a_damaged_checkpoint_is_one_line_on_the_command_line(finished, start):
    workdir, _ = finished
    path = max(
        workdir.glob("checkpoints/20/optimizer/**/d/*"), key=lambda path: path.stat().st_size
    )
    path.write_bytes(cut(path.read_bytes()))
    config = f"--config={workdir}/config.json", "--config.train.steps=25"
    code, messages = start(["train", *config, f"--workdir={workdir}"])()
    assert code == 1 and "Traceback" not in messages
    assert messages.endswith("Move it away to use the one before.\n")


def test_the_remedies_for_damage_lead_to_the_same_model(finished):
    workdir, extend = finished
    extend()
    model = (workdir / "model/model.safetensors").read_bytes()
    for lost in ("checkpoints/25", "records", "model"):
        shutil.rmtree(workdir / lost)
    extend()
    assert (workdir / "model/model.safetensors").read_bytes() == model


def test_a_log_that_ends_inside_a_character_keeps_its_lines(tmp_path):
    (tmp_path / "log").write_bytes('{"step": 1, "a\u2028": 1}\n{"step": 2, "긍'.encode()[:-1])
    assert [line["step"] for line in read_metrics(tmp_path / "log")] == [1]


@pytest.mark.parametrize("steps", [21, 25])
def test_parameters_that_turn_nan_never_reach_a_checkpoint_or_the_model(
    finished, monkeypatch, steps
):
    """Even in the last step, whose own loss is still finite."""
    import jax

    from bert_jax.fitting.trainer import Trainer

    (workdir, extend), step = finished, Trainer.step
    model = (workdir / "model/model.safetensors").read_bytes()

    def poisoned(*arguments):
        state, report = step(*arguments)
        return jax.tree.map(lambda x: x * float("nan") if x.ndim else x, state), report

    monkeypatch.setattr(Trainer, "step", poisoned)
    with pytest.raises(bert_jax.UserError, match="diverged"):
        extend(steps)
    assert Workdir(workdir).last_step == 20
    assert (workdir / "model/model.safetensors").read_bytes() == model


@pytest.mark.parametrize("changed", ["a label", "the tokenizer", "the label names"])
def test_a_resumed_run_refuses_files_that_changed(
    toy_keys, tokenizer, documents, tmp_path, changed
):
    from bert_jax.text.learn import learn_tokenizer

    rows = [f"{number % 2}\t{text} {' ' * 5000}.\n" for number, text in enumerate(documents)]
    (data := tmp_path / "data.tsv").write_text("".join(["label\ttext\n", *rows]))
    (names := tmp_path / "names.txt").write_text("no\nyes")
    tokenizer.save(tmp_path / "tokenizer")
    keys = {"data.train": data, "data.label_names": names, "tokenizer": tmp_path / "tokenizer"}
    bert_jax.fit(load_settings("classify", toy_keys | keys | {"train.steps": 2}), tmp_path / "run")
    if changed == "a label":  # in the middle of 3 MB, which keep their size
        rows[300] = "1" + rows[300][1:]
        data.write_text("".join(["label\ttext\n", *rows]))
    elif changed == "the tokenizer":
        learn_tokenizer(documents[100:], 600).save(tmp_path / "tokenizer")
    else:
        names.write_text("yes\nno")
    with pytest.raises(bert_jax.UserError, match=r"files of data\.train|began with another"):
        bert_jax.fit(load_settings("classify", toy_keys | keys), tmp_path / "run")
