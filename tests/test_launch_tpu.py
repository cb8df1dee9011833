"""The launchers, against a fake gcloud whose workers are local folders."""

import ast
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[1] / "scripts"
# PATH holds only these and the fakes, so that a real gcloud or pip is out of reach.
TOOLS = """bash cat cp dirname flock git gzip mkdir mv nohup pkill rm sed setsid sh sleep tail tar
tee touch wc"""
BUCKET = "--workdir", "gs://bucket/run"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the workers run Linux"),
]

# Files in $CLOUD steer the fakes:
# - `state` and `request` hold the states of the node and of its queued resource, if they exist.
#   After a colon comes the node's health, or who caused the request's state.
# - `next-state` and `next-request` hold the states to come, one for each listing.
# - `fail-CALL` holds one character a call: x fails, h hangs, d drops the connection when the work
#   is done, and s succeeds without doing it.
GCLOUD = """
import os, sys  # Importing json would double the time of every call.
os.chdir(os.environ["CLOUD"])
group, verb, *rest = sys.argv[3:]
flags = dict(each.partition("=")[::2] for each in rest if each.startswith("--"))
assert sys.argv[1:3] == ["compute", "tpus"] and flags["--zone"] and flags["--project"]
queued = {"tpu-vm": False, "queued-resources": True}[group]

def read(name):
    return open(name).read().strip() if os.path.exists(name) else ""

def write(name, text):
    with open(name, "w") as file:
        file.write(text)

def show(resources):
    print(repr(resources).replace("'", '"'))

def advance(name):
    if read(name) and (coming := read("next-" + name).split()):
        write(name, coming[0])
        write("next-" + name, " ".join(coming[1:]))
    return read(name).partition(":")[::2]

def make_node():
    write("state", "READY")
    for worker in range(2 if read("type") == "v6e-16" else 1):
        os.makedirs(f"workers/{worker}")
        write(f"workers/{worker}/boot_id", "first")

labels = dict(each.split("=") for each in read("labels").split(",") if each)
script = flags.get("--command", "")
kinds = {"pip install": "install", "nohup": "start", "pkill": "kill", "status=": "status"}
call = next((kind for mark, kind in kinds.items() if mark in script), "queue-" * queued + verb)
print(call, file=open("calls", "a"), flush=True)
fault = read("fail-" + call)[read("calls").split().count(call) - 1 :][:1]
if fault == "h":  # Like gcloud's ssh, the child outlives it and keeps its pipes open.
    os.system("while [ ! -e go ]; do sleep 0.1; done")
if fault in ("x", "h", "s"):
    sys.exit(0 if fault == "s" else "ERROR: unavailable")

if call == "list":
    state, health = advance("state")
    node = {"name": "projects/p/locations/z/nodes/bert", "state": state, "health": health}
    node |= {"queuedResource": "bert"} if read("request") else {}
    show([node | {"labels": labels}] if state else [])
elif call == "queue-list":
    state, initiator = advance("request")
    if state == "ACTIVE" and not os.path.exists("workers"):
        make_node()
    details = {"state": state, "stateInitiator": initiator or "SERVICE"}
    details |= {"failedData": {"error": {"message": "out of quota"}}} if state == "FAILED" else {}
    spec = {"nodeId": "bert", "node": {"labels": labels}}
    request = {"name": "projects/p/locations/z/queuedResources/bert", "state": details}
    show([request | {"tpu": {"nodeSpec": [spec]}}] if state else [])
elif verb == "create":
    assert not read("state") and not read("request")
    write("labels", flags["--labels"])
    write("type", flags["--accelerator-type"])
    if queued:
        assert flags["--runtime-version"] and flags["--node-id"] == "bert"
        write("request", "ACCEPTED")
    else:
        assert flags["--version"]
        make_node()
elif call == "delete":
    assert not read("request"), "this would leave the request behind"
    os.system("rm -rf state workers")
elif call == "queue-delete":
    allowed = "ACCEPTED WAITING_FOR_RESOURCES SUSPENDED FAILED" + " ACTIVE" * ("--force" in flags)
    assert read("request").partition(":")[0] in allowed.split()
    os.system("rm -rf request state workers")
else:
    if read("state") != "READY":
        sys.exit("ERROR: not ready")
    script = script.replace("/proc/sys/kernel/random/boot_id", "boot_id")
    os.environ["SCRIPT"] = script or f"cp '{rest[0]}' ."
    workers = os.listdir("workers") if flags["--worker"] == "all" else [flags["--worker"]]
    failed = [os.system(f'cd workers/{each} && bash -c "$SCRIPT"') for each in workers]
    if fault == "d":
        os.system("for each in workers/*; do flock $each/train.lock sleep 0; done")
    if any(failed):
        sys.exit(1)
sys.exit("ERROR: connection lost" if fault == "d" else 0)
"""
# Each unconstrained installation finds a newer release than the one before.
CHOOSE_VERSION = """for argument
do [ "$flag" = --constraint ] && pins=$argument; flag=$argument; done
echo >>"$CLOUD/releases"
version=$(sed -n "s/^$package==//p" ${pins:-/dev/null})
version=${version:-$(wc -l <"$CLOUD/releases")}
echo $version >>"$CLOUD/installed-$package"
"""
PIP = f"""package=uv; {CHOOSE_VERSION}
mkdir -p tools/bin && cp "$CLOUD/uv" tools/bin && echo $version >tools/version"""
UV = f"""case "$1 $2" in
"pip install") package=jax; {CHOOSE_VERSION}
  mkdir -p .venv/bin && cp "$CLOUD/bert-jax" .venv/bin && echo "jax==$version" >.venv/frozen;;
"pip freeze") cat bert-jax/.venv/frozen; echo "other @ file:///wheels/other.whl";;
"--version ") echo "uv $(cat tools/version) (linux)";;
esac"""
# A test's `training` script can tell the worker, and which start on this disk it is.
BERT_JAX = """printf '%s\\0' "$@" >../arguments
worker=${PWD%/*}; worker=${worker##*/}
echo >>../starts; start=$(wc -l <../starts)
echo started >>"$CLOUD/starts"
echo "step 1"
set_cloud() { echo "$2" >"$CLOUD/draft$worker"; mv "$CLOUD/draft$worker" "$CLOUD/$1"; }
reboot() { echo >>../boot_id "and another"; }
hang() { while [ -d "$PWD" ] && [ ! -e "$CLOUD/go" ]; do sleep 0.02; done; }
await_polls() {
  polls() { sed -n /status/p "$CLOUD/calls" | wc -l; }
  last=$(($(polls) + $1)); while [ $(polls) -lt $last ]; do sleep 0.005; done
}
. "$CLOUD/training"
"""


def once(script):
    """A training script that runs on one worker of one TPU, and lets all others finish."""
    return f'if mkdir "$CLOUD/once" 2>/dev/null; then {script}; fi'


PREEMPT_ONCE = once("set_cloud state PREEMPTED; exit 143")


class Cloud:
    def __init__(self, folder):
        self.folder, self.checkout = folder, folder / "checkout"
        (folder / "bin").mkdir()
        for tool in TOOLS.split():
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        self.program("bin/gcloud", GCLOUD, f"{sys.executable} -IS")
        for name, text in {"bin/python3": PIP, "uv": UV, "bert-jax": BERT_JAX}.items():
            self.program(name, text)
        self.write("training", "")
        self.env = {"PATH": str(folder / "bin"), "PYTHON": sys.executable}
        self.env |= {"CLOUD": str(folder), "HOME": str(folder)}
        (self.checkout / "scripts").mkdir(parents=True)
        for script in SCRIPTS.glob("launch_tpu*"):
            shutil.copy(script, self.checkout / "scripts")
        shutil.copytree(
            SCRIPTS / "tpu_launcher",
            self.checkout / "scripts/tpu_launcher",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        for command in ("init", "--quiet"), ("add", "."):
            subprocess.run(["git", *command], cwd=self.checkout, env=self.env, check=True)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def words(self, name):
        path = self.folder / name
        return path.read_text().split() if path.exists() else []

    def program(self, name, text, interpreter="/bin/sh"):
        self.write(name, f"#!{interpreter}\n{text}\n")
        (self.folder / name).chmod(0o755)

    def set_limits(self, **limits):
        """Rewrites constants in this test's copy of the launcher."""
        modules = list(self.checkout.glob("scripts/tpu_launcher/*.py"))
        for name, value in limits.items():
            line = re.compile(rf"^{name} = \d+", re.MULTILINE)
            (module,) = (each for each in modules if line.search(each.read_text()))
            module.write_text(line.sub(f"{name} = {value}", module.read_text()))

    def start(self, verb, *flags):
        command = [self.checkout / "scripts/launch_tpu", verb, "bert", "--project=p", "--zone=z"]
        command += ["--poll=0"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*command, *flags], env=self.env, text=True, **pipes)

    def launch(self, verb, *flags, answer="y\n"):
        process = self.start(verb, *flags)
        try:
            process.out, process.err = process.communicate(answer, timeout=60)
        finally:
            process.kill()
        assert "Traceback" not in process.err
        return process

    def run(self, *flags, train=BUCKET, answer="y\n"):
        return self.launch("run", "--type=v6e-8", *flags, "--", *train, answer=answer)

    def run_until(self, message, *flags):
        process = self.start("run", "--type=v6e-8", "--yes", *flags, "--", *BUCKET)
        assert any(message in line for line in process.stderr)
        return process

    def detach(self, *flags, at="Training.", training="hang"):
        """Starts a run that lasts until `go` exists, and stops the launcher."""
        self.write("training", training)
        process = self.run_until(at, *flags)
        process.send_signal(signal.SIGTERM)
        return process.communicate()[1]

    def own(self, job="another"):
        """Labels whatever exists as this user's."""
        (self.folder / ".config/bert-jax").mkdir(parents=True)
        self.write(".config/bert-jax/launcher-id", "me")
        self.write("labels", f"bert-jax-owner=me,bert-jax-job={job}")

    @property
    def changes(self):
        return [call for call in self.words("calls") if call.endswith(("create", "delete"))]

    @property
    def starts(self):
        return len(self.words("starts"))

    @property
    def version_files(self):
        return list(self.folder.glob(".config/bert-jax/versions/*"))


@pytest.fixture
def cloud(tmp_path):
    yield (cloud := Cloud(tmp_path))
    cloud.write("go", "")


def test_a_slice_trains_on_all_workers_shows_their_logs_and_is_deleted(cloud):
    result = cloud.run("--type=v6e-16")
    assert result.returncode == 0 and result.out == "step 1\n" * 2
    assert "an on-demand v6e-16" in result.err and "until you run" not in result.err
    assert cloud.changes == ["create", "delete"]


def test_workers_get_the_exact_arguments_and_only_tracked_files(cloud):
    (cloud.checkout / ".env").write_text("secret")
    train = ["--config", "my  file.py", "it's", '"$HOME" `id` $(id) \\', "", "a\nb", "{한글};*"]
    assert cloud.run(train=train).returncode == 0
    worker = cloud.folder / "workers/0"
    assert (worker / "arguments").read_text().split("\0")[:-1] == ["train", *train]
    assert {path.name for path in (worker / "bert-jax").iterdir()} == {"scripts", ".venv"}


def test_a_tpu_with_the_only_copy_of_the_run_is_kept_until_deleted(cloud):
    result = cloud.run(train=["--workdir=out"])
    assert "bert:bert-jax/out" in result.err and "launch_tpu delete bert" in result.err
    assert cloud.launch("logs", "--worker=0").out == "step 1\n"
    assert cloud.launch("delete", answer="n\n").returncode == 1 and cloud.changes == ["create"]
    assert cloud.launch("delete").returncode == 0 and cloud.changes == ["create", "delete"]


def test_a_preempted_tpu_is_replaced_once_the_zone_has_room(cloud):
    cloud.write("training", PREEMPT_ONCE)
    cloud.write("fail-create", ".xx")
    assert cloud.run("--spot").returncode == 0 and cloud.starts == 2
    assert cloud.changes == ["create", "delete", "create", "create", "create", "delete"]


@pytest.mark.parametrize("status", [1, 130])
def test_a_failure_is_shown_and_not_retried(cloud, status):
    cloud.write("training", f"echo diverged >&2; exit {status}")
    result = cloud.run("--spot")
    assert result.returncode == 1 and "diverged" in result.out and f"status {status}" in result.err
    assert cloud.changes == ["create", "delete"] and cloud.starts == 1


def test_a_failed_installation_leaves_no_tpu(cloud):
    cloud.program("uv", "echo no such wheel >&2; exit 1")
    assert "no such wheel" in cloud.run().err and cloud.changes == ["create", "delete"]
    assert cloud.words("calls").count("install") == 5


def test_a_tpu_deleted_by_hand_is_not_created_again(cloud):
    cloud.write("training", "set_cloud state ''; hang")
    assert cloud.run("--spot").returncode == 1 and cloud.changes == ["create"]


def test_a_stopped_launcher_warns_of_the_bill_and_returns_to_the_same_run(cloud):
    assert "launch_tpu delete bert" in cloud.detach()
    assert "another command" in cloud.run(train=["--workdir=gs://bucket/other"]).err
    process = cloud.run_until("Training.")
    cloud.write("go", "")
    process.communicate()
    assert process.returncode == 0 and cloud.starts == 1
    assert cloud.changes == ["create", "delete"]


@pytest.mark.parametrize(
    ("call", "faults"), [("list", "...xxx"), ("status", ".xxx"), ("status", ".sss")]
)
def test_lost_contact_never_deletes_a_tpu(cloud, call, faults):
    cloud.set_limits(ATTEMPTS=3)
    cloud.write(f"fail-{call}", faults)
    result = cloud.run()
    assert "Gave up" in result.err and "launch_tpu delete bert" in result.err
    assert cloud.changes == ["create"]


@pytest.mark.parametrize("labels", ["", "bert-jax-owner=a-colleague"])
def test_a_namesake_is_neither_used_nor_deleted(cloud, labels):
    cloud.write("state", "PREEMPTED")
    cloud.write("labels", labels)
    for result in cloud.run(), cloud.launch("logs"), cloud.launch("delete", "--yes"):
        assert result.returncode == 1 and "not created by this launcher" in result.err
    assert set(cloud.words("calls")) == {"list", "queue-list"}


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_is_created_without_a_yes(cloud, answer):
    assert cloud.run(answer=answer).returncode == 1 and not cloud.changes


@pytest.mark.parametrize(
    ("flag", "advice"), [("--spot", "gs://"), ("--type=v4-16", "gs://"), ("--type=v0", "v6e-8")]
)
def test_a_hopeless_launch_is_refused_before_any_call(cloud, flag, advice):
    assert advice in cloud.run(flag, train=["--workdir=out"]).err and not cloud.words("calls")


def test_a_dry_run_prints_the_commands_and_runs_none(cloud):
    result = cloud.run("--spot", "--dry-run", answer="")
    verbs = {line.split()[4] for line in result.out.splitlines() if line.startswith("gcloud")}
    assert verbs == {"list", "create", "scp", "ssh", "delete"} and "--spot" in result.out
    assert result.returncode == 0 and not cloud.words("calls")
    assert not (cloud.folder / ".config").exists()


def test_a_tpu_of_the_released_launcher_is_recognised(cloud):
    cloud.own(job="a861e92de9e57898")
    cloud.write("state", "READY")
    worker = cloud.folder / "workers/0"
    worker.mkdir(parents=True)
    (worker / "boot_id").write_text("first")
    # That launcher records no boot, process or versions.
    with subprocess.Popen(
        ["flock", "train.lock", "sh", "-c", "echo locked; cat; echo 0 >train.exit"],
        cwd=worker,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as training:
        training.stdout.readline()
        process = cloud.run_until("Training.")
    process.communicate()
    assert process.returncode == 0 and cloud.changes == ["delete"] and cloud.starts == 0


def test_the_launcher_needs_only_the_standard_library_of_an_old_python():
    for path in SCRIPTS / "launch_tpu.py", *SCRIPTS.glob("tpu_launcher/*.py"):
        ast.parse(path.read_text(), feature_version=(3, 8))
    subprocess.run([sys.executable, "-BS", SCRIPTS / "launch_tpu.py", "--help"], check=True)


# Restarts on the same TPU


@pytest.mark.parametrize(
    "ending",
    ["exit 143", "reboot; exit 1", "kill -9 $PPID", ": >../train.exit; reboot; kill -9 $PPID"],
    ids=["sigterm", "shutdown", "no-record", "power-cut"],
)
def test_interrupted_training_restarts_on_the_same_tpu(cloud, ending):
    cloud.write("training", once(ending))
    assert cloud.run().returncode == 0 and cloud.starts == 2
    assert cloud.changes == ["create", "delete"]


def test_a_tpu_with_the_only_copy_of_the_run_is_restarted_but_never_replaced(cloud):
    cloud.write("training", "[ $start = 1 ] || set_cloud state TERMINATED; exit 143")
    result = cloud.run(train=["--workdir=out"])
    assert result.returncode == 1 and "is terminated" in result.err and "Fetch" not in result.err
    assert cloud.starts == 2 and cloud.changes == ["create"]


def test_a_reboot_after_training_has_finished_restarts_nothing(cloud):
    cloud.write("training", "reboot")
    assert cloud.run().returncode == 0 and cloud.starts == 1


def test_a_slice_restarts_when_a_reboot_shows_only_after_a_peer_has_failed(cloud):
    cloud.set_limits(GRACE_POLLS=50)
    cloud.write(
        "training", "case $worker$start in 01) exit 1;; 11) await_polls 3; reboot; exit 1;; esac"
    )
    assert cloud.run("--type=v6e-16").returncode == 0 and cloud.starts == 4
    assert cloud.changes == ["create", "delete"]


def test_a_failure_in_a_slice_is_not_taken_for_an_interruption(cloud):
    cloud.set_limits(GRACE_POLLS=3)
    cloud.write("training", "[ $worker = 0 ] || exit 1; hang")
    assert "status 1." in cloud.run("--type=v6e-16").err and cloud.starts == 2
    assert cloud.changes == ["create", "delete"]


def test_a_worker_that_is_still_saving_may_finish(cloud):
    cloud.set_limits(GRACE_POLLS=50)
    saving = 'await_polls 3; touch "$CLOUD/saved"; exit 143'
    cloud.write("training", f"case $worker$start in 01) exit 143;; 11) {saving};; esac")
    assert cloud.run("--type=v6e-16").returncode == 0 and cloud.starts == 4
    assert (cloud.folder / "saved").exists()


def test_a_worker_that_hangs_is_killed_before_any_restarts(cloud):
    cloud.set_limits(GRACE_POLLS=3)
    cloud.write(
        "training",
        """case $worker$start in
        01) reboot; exit 1;;
        11) trap '' TERM; echo $$ >"$CLOUD/pid"; hang;;
        *) ! kill -0 $(cat "$CLOUD/pid");;
        esac""",
    )
    cloud.write("fail-kill", "s")
    assert cloud.run("--type=v6e-16").returncode == 0 and cloud.starts == 4
    assert cloud.changes == ["create", "delete"]


def test_a_slice_whose_worker_cannot_be_killed_is_replaced(cloud):
    cloud.set_limits(GRACE_POLLS=2)
    cloud.write("fail-kill", "ss")
    first_tpu = '[ "$(sed -n /create/p "$CLOUD/calls")" = create ]'
    cloud.write("training", f"if {first_tpu}; then [ $worker = 0 ] || hang; exit 143; fi")
    assert cloud.run("--type=v6e-16").returncode == 0
    assert cloud.changes == ["create", "delete"] * 2


def test_a_worker_that_comes_back_with_a_new_disk_is_installed_again(cloud):
    cloud.write("training", once("rm -rf ../tools ../bert-jax ../train.[!l]*; kill -9 $PPID"))
    assert cloud.run().returncode == 0 and cloud.starts == 2


@pytest.mark.parametrize("log", ["", "Resuming from step 1,000."])
def test_restarts_without_a_new_checkpoint_are_bounded(cloud, log):
    cloud.set_limits(RESTARTS_WITHOUT_PROGRESS=2)
    cloud.write("training", f"echo {log}; [ $start = 5 ] || exit 143")
    result = cloud.run()
    assert result.returncode == 1 and "without a new checkpoint" in result.err
    assert cloud.starts == 3 and cloud.changes == ["create", "delete"]


@pytest.mark.parametrize(
    ("words", "source"),
    [("Resuming from", "fitting/trainer.py"), ("Stopped and saved at", "errors.py")],
)
def test_restarts_that_make_progress_are_not_bounded(cloud, words, source):
    assert f"{words} step {{" in (SCRIPTS.parent / "bert_jax" / source).read_text()
    cloud.set_limits(RESTARTS_WITHOUT_PROGRESS=1)
    cloud.write("training", f'echo "{words} step 1,00$start."; [ $start = 3 ] || exit 143')
    assert cloud.run().returncode == 0 and cloud.starts == 3


@pytest.mark.parametrize("state", ["REPAIRING", "READY:UNHEALTHY_MAINTENANCE"])
def test_maintenance_does_not_count_as_lost_contact(cloud, state):
    cloud.set_limits(ATTEMPTS=2)
    cloud.write("training", once(f"set_cloud next-state '{f'{state} ' * 4}READY'; reboot; exit 1"))
    result = cloud.run()
    assert result.returncode == 0 and result.err.count("Waiting.") == 4
    assert cloud.starts == 2 and cloud.changes == ["create", "delete"]


@pytest.mark.parametrize("state", ["REPAIRING", "UNKNOWN"])
def test_a_tpu_that_does_not_come_back_from_repair_is_replaced(cloud, state):
    cloud.set_limits(MAINTENANCE_POLLS=2, ATTEMPTS=2)
    cloud.write("training", once(f"set_cloud state {state}; hang"))
    assert cloud.run().returncode == 0 and cloud.changes == ["create", "delete"] * 2


# Retries and timeouts


def test_the_copy_the_installation_and_the_start_are_retried(cloud):
    for call in "scp", "install", "start":
        cloud.write(f"fail-{call}", "x")
    assert cloud.run().returncode == 0 and cloud.starts == 1
    assert cloud.changes == ["create", "delete"]


def test_a_start_that_is_repeated_trains_only_once(cloud):
    cloud.write("fail-start", "d")
    assert cloud.run().returncode == 0 and cloud.starts == 1


def test_a_preemption_during_the_installation_is_not_a_failure(cloud):
    cloud.program("bin/python3", once('echo PREEMPTED >"$CLOUD/state"; exit 1') + "\n" + PIP)
    assert cloud.run("--spot").returncode == 0 and cloud.changes == ["create", "delete"] * 2


@pytest.mark.parametrize(
    ("call", "faults", "limit"),
    [
        ("list", "..h", "LIST_SECONDS"),
        ("scp", "h", "TRANSFER_SECONDS"),
        ("install", "h", "INSTALL_SECONDS"),
        ("status", "h", "SSH_SECONDS"),
        ("delete", "h", "OPERATION_SECONDS"),
    ],
)
def test_a_call_that_hangs_is_cut_off_and_repeated(cloud, call, faults, limit):
    cloud.set_limits(**{limit: 0.7})
    cloud.write(f"fail-{call}", faults)
    result = cloud.run()
    assert result.returncode == 0 and "did not finish within 0.7 s" in result.err
    assert cloud.starts == 1 and not cloud.words("state")


def test_a_creation_that_fails_halfway_is_deleted(cloud):
    cloud.write("fail-create", "d")
    assert cloud.run().returncode == 1 and cloud.changes == ["create", "delete"]


def test_a_failed_creation_that_cannot_be_cleared_up_warns_of_the_bill(cloud):
    cloud.write("fail-queue-create", "x")
    cloud.write("fail-queue-list", "..x")
    result = cloud.run("--queued")
    assert "Error: gcloud create failed" in result.err and "launch_tpu delete bert" in result.err


# Package versions


def test_every_worker_and_replacement_gets_the_same_versions(cloud):
    cloud.write("training", PREEMPT_ONCE)
    assert cloud.run("--type=v6e-16", "--spot").returncode == 0
    for package in "jax", "uv":
        first, *others = cloud.words(f"installed-{package}")
        assert others == [first] * 4
    assert not cloud.version_files


def test_the_versions_outlive_both_the_launcher_and_the_tpu(cloud):
    cloud.detach()
    assert [path.read_text() for path in cloud.version_files] == ["jax==2\nuv==1\n"]
    cloud.write("state", "PREEMPTED")
    cloud.write("go", "")
    assert cloud.run().returncode == 0 and cloud.changes == ["create", "delete"] * 2
    assert cloud.words("installed-jax") == ["2"] * 3


def test_a_launcher_on_another_machine_learns_the_versions_from_the_tpu(cloud):
    cloud.detach()
    cloud.version_files[0].unlink()
    cloud.detach()
    assert cloud.version_files[0].read_text() == "jax==2\nuv==1\n" and cloud.starts == 1


def test_a_failed_run_keeps_its_versions_and_a_failed_installation_names_them(cloud):
    cloud.set_limits(GRACE_POLLS=0, INSTALL_ATTEMPTS=1)
    cloud.write("training", "exit 1")
    cloud.run()
    cloud.program("uv", "exit 1")
    assert f"remove {cloud.version_files[0]}" in cloud.run().err


# Queued resources

QUEUE_ONCE = ["queue-create", "queue-delete"]


def test_a_request_waits_as_long_as_it_takes_then_trains_and_is_deleted(cloud):
    cloud.set_limits(ATTEMPTS=2)
    cloud.write("next-request", f"CREATING {'WAITING_FOR_RESOURCES ' * 4} PROVISIONING ACTIVE")
    result = cloud.run("--queued", "--type=v6e-16")
    assert result.returncode == 0 and result.out == "step 1\n" * 2
    assert result.err.count("waiting for resources") == 1 and "until you run" not in result.err
    assert cloud.changes == QUEUE_ONCE


@pytest.mark.parametrize("train", [BUCKET, ["--workdir=out"]])
def test_a_failed_request_is_explained_and_deleted(cloud, train):
    cloud.write("next-request", "PROVISIONING FAILED")
    result = cloud.run("--queued", train=train)
    assert result.returncode == 1 and "out of quota" in result.err
    assert cloud.changes == QUEUE_ONCE


def test_a_preempted_request_is_made_again_until_one_is_granted(cloud):
    # The node goes first, while the request still looks active.
    states = "ACTIVE ACTIVE SUSPENDING SUSPENDING SUSPENDED FAILED FAILED ACCEPTED ACTIVE"
    cloud.write("next-request", "ACTIVE")
    preempt = f"set_cloud state DELETING; set_cloud next-request '{states}'; hang"
    cloud.write("training", once(preempt))
    assert cloud.run("--queued", "--spot").returncode == 0 and cloud.starts == 2
    assert cloud.changes == QUEUE_ONCE * 3


def test_a_queued_tpu_that_someone_deletes_is_not_requested_again(cloud):
    cloud.write("next-request", "ACTIVE")
    cloud.write("training", "set_cloud request SUSPENDED:USER; set_cloud state ''; hang")
    assert cloud.run("--queued", "--spot").returncode == 1 and cloud.changes == QUEUE_ONCE


def test_a_stopped_launcher_keeps_its_place_in_the_queue(cloud):
    warning = cloud.detach("--queued", at="in the queue", training="")
    assert "whenever that is granted" in warning and "launch_tpu delete bert" in warning
    assert "in the queue (accepted), so there is no log" in cloud.launch("logs").err
    assert "was made with --queued" in cloud.run().err
    assert "another command" in cloud.run("--queued", "--spot").err
    cloud.write("next-request", "ACCEPTED ACCEPTED ACCEPTED ACTIVE")
    assert cloud.run("--queued").returncode == 0 and cloud.changes == QUEUE_ONCE


def test_logs_and_delete_find_a_queued_tpu_by_themselves(cloud):
    cloud.write("next-request", "ACTIVE")
    assert cloud.run("--queued", train=["--workdir=out"]).returncode == 0
    assert cloud.launch("logs").out == "step 1\n"
    assert cloud.launch("delete").returncode == 0 and cloud.changes == QUEUE_ONCE


def test_delete_waits_until_a_request_can_be_deleted(cloud):
    cloud.own()
    cloud.write("request", "PROVISIONING")
    cloud.write("next-request", "PROVISIONING " * 5 + "ACTIVE")
    result = cloud.launch("delete")
    assert result.returncode == 0 and result.err.count("cannot be deleted while") == 1
    assert cloud.changes == ["queue-delete"]


@pytest.mark.parametrize("existing", ["request", "state"])
def test_a_request_is_not_made_or_deleted_under_another_users_name(cloud, existing):
    cloud.write(existing, "SUSPENDED" if existing == "request" else "READY")
    cloud.write("labels", "bert-jax-owner=a-colleague")
    for result in cloud.run("--queued"), cloud.launch("logs"), cloud.launch("delete"):
        assert result.returncode == 1 and "not created by this launcher" in result.err
    assert set(cloud.words("calls")) == {"list", "queue-list"}


def test_a_dry_run_prints_the_request_and_its_deletion(cloud):
    run = cloud.run("--queued", "--spot", "--dry-run", answer="")
    delete = cloud.launch("delete", "--queued", "--dry-run", answer="")
    assert re.search(r"queued-resources create bert --node-id=bert .* --spot", run.out)
    for result in run, delete:
        assert result.returncode == 0 and "queued-resources delete bert --force" in result.out
    assert not cloud.words("calls")


# Slurm


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (143, True)])
def test_slurm_requeues_only_after_sigterm(cloud, status, requeued):
    cloud.program("bin/srun", f'printf "%s," "$@"; exit {status}')
    cloud.program("bin/scontrol", 'echo "$@"')
    command = ["bash", SCRIPTS / "slurm_example.sbatch", "my run", "--config=a b"]
    environment = cloud.env | {"SLURM_JOB_ID": "7"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.startswith("bert-jax,train,--workdir,my run,--config=a b,")
    assert ("requeue 7" in result.stdout) == requeued
    assert result.returncode == (0 if requeued else status)
