"""Real processes on loopback, as one job."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bert_jax
from bert_jax import fitting, hosts
from bert_jax.presets import load_settings
from bert_jax.training.workdir import Workdir, saved_steps
from bert_jax.training.writers import read_metrics

thorough = pytest.mark.skipif(not os.environ.get("THOROUGH"), reason="set THOROUGH=1")
UNEVEN_HOST = "-m", "tests.uneven_host"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture
def launch():
    # Gloo uses the address of the machine's own name.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("this machine's name is not a loopback address")
    processes = []

    def start(config, keys, workdir, count, *flags, absent=(), program=("-m", "bert_jax.train")):
        address = free_address()
        command = [sys.executable, *program, "--config", config, "--workdir", workdir]
        command += [f"--config.{key}={value}" for key, value in keys.items()]
        command += [*flags, f"--coordinator_address={address}", f"--num_processes={count}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        place = {"env": os.environ | {"JAX_PLATFORMS": "cpu"}, "cwd": Path(__file__).parents[1]}
        for index in sorted(set(range(count)) - set(absent)):
            processes.append(
                subprocess.Popen([*command, f"--process_id={index}"], **place, **pipes)
            )
        return processes

    yield start
    for process in processes:
        process.kill()


@pytest.fixture(scope="module")
def jobs(toy_keys, toy_run, documents, tmp_path_factory):
    table = tmp_path_factory.mktemp("labelled") / "a.tsv"
    table.write_text(
        "text\tlabel\n"
        + "".join(f"{text[:60].replace(chr(34), '')}\t{len(text) % 3}\n" for text in documents)
    )
    classify = {"init_from": toy_run, "data.train": table, "train.learning_rate": 0.003}
    classify |= {"train.eval_every": 5, "train.checkpoint_every": 7}  # so that a best is saved
    classify |= {key: toy_keys[key] for key in toy_keys if key.startswith("train.")}
    return {"pretrain": toy_keys | {"train.batch_size": 17}, "classify": classify}


def losses(workdir):
    return {line["step"]: line["loss"] for line in read_metrics(workdir / "metrics.jsonl")}


@pytest.mark.parametrize(
    ("task", "count", "fsdp"),
    [
        ("pretrain", 2, 1),
        ("classify", 2, 2),
        *(
            pytest.param(*case, marks=thorough)
            for case in [("pretrain", 2, 2), ("classify", 2, 1)]
            + [(task, 4, fsdp) for task in ("pretrain", "classify") for fsdp in (1, 4)]
        ),
    ],
)
def test_several_processes_train_as_one_does(launch, jobs, tmp_path, task, count, fsdp):
    keys = jobs[task] | {"train.log_every": 1}
    processes = launch(task, keys | {"mesh.fsdp": fsdp}, tmp_path / "many", count)
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0] * count, outputs
    alone = bert_jax.fit(load_settings(task, keys), tmp_path / "one")

    assert losses(tmp_path / "many") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    together = json.loads(outputs[0][0])
    assert (together["tokens"], together["eval"]["examples"]) == (
        alone["tokens"],
        alone["eval"]["examples"],
    )
    assert together["eval"]["loss"] == pytest.approx(alone["eval"]["loss"], abs=1e-4)
    assert not any(out or "step " in err for out, err in outputs[1:])
    vectors = [
        bert_jax.load(tmp_path / name, "float32").embed("a text") for name in ("many", "one")
    ]
    assert vectors[0] == pytest.approx(vectors[1], abs=1e-2)


def finish(processes):
    outputs = [process.communicate(timeout=400) for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    return outputs


def test_labelled_data_is_prepared_once_and_a_late_host_is_waited_for(launch, jobs, tmp_path):
    """The follower may not read the data, and plans for longer than gloo's 30 s."""
    program = *UNEVEN_HOST, "planning"
    outputs = finish(launch("classify", jobs["classify"], tmp_path / "run", 2, program=program))
    assert all(f"The least is {2**40 - 1}." in err for _, err in outputs)
    # The held-out texts travelled between the hosts, and were left in no file.
    written = {path.name for path in (tmp_path / "run").iterdir()}
    assert not written - {path.name for path in vars(Workdir("run")).values()} - {".lock"}
    assert "records" not in written


@thorough
@pytest.mark.parametrize(("stage", "count", "fsdp"), [("counting", 2, 1), ("compiling", 4, 2)])
def test_a_host_may_be_late_at_any_stage(launch, jobs, tmp_path, stage, count, fsdp):
    keys = jobs["pretrain"] | {"mesh.fsdp": fsdp}
    finish(launch("pretrain", keys, tmp_path / "run", count, program=(*UNEVEN_HOST, stage)))


def test_one_process_has_the_least_number_itself():
    assert hosts.least(7) == 7


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_loses_one_host_ends_and_resumes_on_one_process(launch, jobs, tmp_path, stop):
    keys = jobs["pretrain"] | {"train.steps": 200, "train.checkpoint_every": 20}
    leader, other = launch("pretrain", keys | {"mesh.fsdp": 2}, tmp_path / "broken", 2)
    while leader.poll() is None and not saved_steps(tmp_path / "broken/checkpoints"):
        time.sleep(0.01)
    other.send_signal(stop)
    message = leader.communicate(timeout=3 * hosts.HEARTBEAT_SECONDS)[1]
    if stop == signal.SIGTERM:
        assert leader.returncode == other.wait() == 143
        assert f"saved at step {saved_steps(tmp_path / 'broken/checkpoints')[-1]}." in message
    else:
        assert leader.returncode and "Another host has died" in message

    for name in ("broken", "whole"):
        bert_jax.fit(
            load_settings("pretrain", keys | {"train.checkpoint_every": 1000}), tmp_path / name
        )
    assert losses(tmp_path / "broken") == pytest.approx(losses(tmp_path / "whole"), abs=1e-4)


@pytest.mark.parametrize("absent", [0, 1])
def test_a_missing_host_ends_the_wait_with_a_message(launch, toy_keys, tmp_path, absent):
    (process,) = launch(
        "pretrain", toy_keys, tmp_path / "run", 2, "--join_timeout=1", absent=[absent]
    )
    assert "Not all hosts joined within 1 s" in process.communicate(timeout=60)[1]
    assert process.returncode == 1 and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("environment", "options"),
    [
        ({}, None),
        ({"SLURM_NTASKS": "8"}, None),
        ({"SLURM_NTASKS": "1", "SLURM_STEP_NODELIST": "a"}, None),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_NODELIST": "a"}, {"cluster_detection_method": "slurm"}),
        ({"TPU_ML_PLATFORM": "Tensorflow"}, None),  # as importing it leaves on any machine
        ({"TPU_ML_PLATFORM": "JAX"}, {}),
    ],
)
def test_a_cluster_is_known_from_the_environment_alone(monkeypatch, environment, options):
    monkeypatch.setattr(os, "environ", environment)
    assert hosts.cluster_options(None, None, None) == options


def test_an_ordinary_run_opens_no_connection(toy_keys, tmp_path):
    script = (
        "import os, sys, bert_jax.train\n"
        "calls = ('socket.connect', 'socket.getaddrinfo', 'socket.sendto')\n"
        "sys.addaudithook(lambda event, _: event in calls and os._exit(9))\n"
        "bert_jax.train.main()"
    )
    flags = [f"--config.{key}={value}" for key, value in toy_keys.items()]
    subprocess.run(
        [sys.executable, "-c", script, "--config", "pretrain", "--workdir", tmp_path, *flags],
        check=True,
    )
    assert (tmp_path / "summary.json").exists()


def test_a_large_corpus_on_several_hosts_gets_the_prepare_command(toy_keys, monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 2)
    monkeypatch.setattr(fitting, "MULTI_HOST_BYTES", 1000)
    with pytest.raises(
        bert_jax.UserError,
        match=r"bert-jax prepare --config pretrain --config.vocab.size=600 .*corpus.txt",
    ):
        fitting.dry_run(load_settings("pretrain", toy_keys))
