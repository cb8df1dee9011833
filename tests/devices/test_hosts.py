"""Real processes on loopback, as one job."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache

import bert_jax
from bert_jax.devices import hosts
from bert_jax.fitting import fit as fitting
from bert_jax.presets import load_settings
from bert_jax.saved.workdir import Workdir, saved_steps
from bert_jax.training.writers import read_metrics

pytestmark = pytest.mark.slow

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
        place = {"env": os.environ | {"JAX_PLATFORMS": "cpu"}, "cwd": Path(__file__).parents[2]}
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


@thorough
def test_labelled_data_is_prepared_once_and_a_late_host_is_waited_for(launch, jobs, tmp_path):
    """The follower may not read the data, and plans for longer than gloo's 30 s."""
    program = *UNEVEN_HOST, "planning"
    outputs = finish(launch("classify", jobs["classify"], tmp_path / "run", 2, program=program))
    assert all(f"The least is {2**40 - 1}." in err for _, err in outputs)
    # The data travelled between the hosts, and left no file of its own.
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
        assert leader.returncode and "Another host has died" in message and "Gloo" in message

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


SLURM_STEP = {"SLURM_NTASKS": "8", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_JOB_ID": "1"}


def gpus_of_tasks(monkeypatch, tasks, seen, **variables):
    """The GPUs that each task on a node takes, by their places among those that it sees."""
    variables = {f"SLURM_{name}": str(value) for name, value in variables.items()}
    taken = []
    for place in range(tasks):
        environment = {"SLURM_STEP_TASKS_PER_NODE": f"{tasks}(x2)", "SLURM_LOCALID": str(place)}
        environment |= {"CUDA_VISIBLE_DEVICES": seen} if seen else {}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", SLURM_STEP | environment | variables)
            taken.append(hosts.cluster_options(None, None, None).get("local_device_ids"))
    return taken


@pytest.mark.parametrize(
    ("tasks", "seen", "variables", "taken"),
    [
        (4, "0,1,2,3", {"GPUS_ON_NODE": 4}, [[0], [1], [2], [3]]),
        (2, "4,5,6,7", {}, [[0, 1], [2, 3]]),
        (1, "GPU-a,GPU-b", {"GPUS_ON_NODE": 2}, [[0, 1]]),
        (2, "0", {"GPUS_PER_TASK": 1, "GPUS_ON_NODE": 2}, [[0], [0]]),
        (2, "0,1", {"GPUS_PER_TASK": "a100:2"}, [[0, 1], [0, 1]]),
        (2, "0,1", {"GPUS_PER_TASK": 1}, [[0], [1]]),  # with --gpu-bind=none
        (2, "3", {"GPUS_ON_NODE": 1}, [[0], [0]]),  # --gpu-bind=single:1
        (4, "0,1", {"GPUS_ON_NODE": 4}, [[0], [1], [0], [1]]),  # --gpu-bind=closest
        (1, "0,1,2,3", {"STEP_TASKS_PER_NODE": "2(x3),1"}, [[0, 1]]),
        (1, None, {}, [[]]),
        (2, None, {}, [None, None]),
    ],
)
def test_slurm_tasks_share_out_the_gpus_of_their_node(monkeypatch, tasks, seen, variables, taken):
    assert gpus_of_tasks(monkeypatch, tasks, seen, **variables) == taken


def test_idle_and_missing_gpus_are_reported_and_a_users_choice_stands(monkeypatch, capsys):
    assert gpus_of_tasks(monkeypatch, 3, "0,1,2,3") == [[0], [1], [2]]
    assert capsys.readouterr().err.count("3 tasks use only 3 of this node's 4 GPUs") == 1
    with pytest.raises(bert_jax.UserError, match="more tasks than its 2 GPUs"):
        gpus_of_tasks(monkeypatch, 3, "0,1")
    monkeypatch.setitem(SLURM_STEP, "JAX_LOCAL_DEVICE_IDS", "1")
    assert gpus_of_tasks(monkeypatch, 1, "0,1") == [None]


def test_jax_takes_an_empty_list_of_gpus_for_all():
    """Its documentation does not say so."""
    script = (
        "import jax\n"
        "jax.distributed.initialize(cluster_detection_method='slurm', local_device_ids=[])\n"
        "assert jax.config.values['jax_cuda_visible_devices'] == 'all'"
    )
    step = SLURM_STEP | {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    address = free_address()
    step |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    subprocess.run([sys.executable, "-c", script], env=os.environ | step, check=True)


@pytest.fixture
def fail_in_job(monkeypatch):
    """Raises an error in a job of so many processes, and lets out what would end this one."""

    def fail(error, count):
        monkeypatch.setattr(hosts, "_join", lambda *_: True)
        monkeypatch.setattr(hosts, "_abandon", sys.exit)
        monkeypatch.setattr("jax.process_count", lambda: count)
        with hosts.joined("127.0.0.1:1", count, 0, 1):
            raise error

    return fail


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "between_hosts"),
    [
        (jax.errors.JaxRuntimeError("INTERNAL: NCCL operation failed: too little /dev/shm"), True),
        (ValueError("UNKNOWN: Gloo all-reduce failed: Connection reset by peer"), True),
        (caused(OSError("Saving failed"), jax.errors.JaxRuntimeError("Barrier timed out")), True),
        (caused(OSError("Saving failed (UNAVAILABLE)"), ValueError("UNAVAILABLE: 503")), False),
        (bert_jax.UserError("No data files at 'NCCL.txt'"), False),
    ],
)
def test_an_error_keeps_its_text(fail_in_job, error, between_hosts):
    with pytest.raises(SystemExit) as ending:
        fail_in_job(error, 2)
    assert str(error) in str(ending.value)
    assert ("Another host" in str(ending.value)) == between_hosts
    assert not between_hosts or str(error.__cause__ or error) in str(ending.value)
    with pytest.raises(type(error)):
        fail_in_job(error, 1)


@pytest.mark.parametrize(
    ("backend", "count", "cached"), [("gpu", 2, False), ("gpu", 1, True), ("tpu", 2, True)]
)
def test_several_gpu_hosts_compile_without_a_cache(monkeypatch, toy_keys, backend, count, cached):
    """Also from Python, and after the cache has been used."""
    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    setting = "jax_persistent_cache_min_compile_time_secs"

    def caches_a_new_program():
        before, constant = set(folder.iterdir()), time.time() % 1000
        jax.config.update(setting, 0.0)
        jax.jit(lambda x: x + constant)(1.0)
        return set(folder.iterdir()) != before

    usual = jax.config.values[setting]
    try:
        compilation_cache.reset_cache()
        assert caches_a_new_program()
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr("jax.default_backend", lambda: backend)
            patch.setattr("jax.process_count", lambda: count)
            patch.setattr(fitting, "stamp_of_run", lambda *_: sys.exit())
            bert_jax.fit(load_settings("pretrain", toy_keys), "unused")
        assert caches_a_new_program() == cached
    finally:
        jax.config.update(setting, usual)
        jax.config.update("jax_enable_compilation_cache", True)
        compilation_cache.reset_cache()


def test_hosts_with_unequal_numbers_of_devices_are_refused(monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 2)
    devices = [SimpleNamespace(process_index=index) for index in (0, 0, 1)]
    monkeypatch.setattr("jax.devices", lambda: devices)
    with pytest.raises(bert_jax.UserError, match="from 1 to 2 devices"):
        hosts.set_up()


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
    monkeypatch.setattr("bert_jax.fitting.sourcing.MULTI_HOST_BYTES", 1000)
    with pytest.raises(
        bert_jax.UserError,
        match=r"bert-jax prepare --config pretrain --config.vocab.size=600 .*corpus.txt",
    ):
        fitting.dry_run(load_settings("pretrain", toy_keys))
