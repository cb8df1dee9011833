"""The launchers, against a fake gcloud whose workers are local folders."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[1] / "scripts"
# PATH holds only these and the fakes, so that a real gcloud or pip is out of reach.
TOOLS = "bash cat cp dirname flock git gzip mkdir mv nohup rm setsid sh sleep tail tar tee touch wc"
BUCKET = "--workdir", "gs://bucket/run"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers run Linux")

# Files in $CLOUD steer the fakes. `fail-VERB` holds one character a call: x makes that call fail.
GCLOUD = """
import json, os, sys
cloud, (verb, *rest) = os.environ["CLOUD"], sys.argv[4:]
os.chdir(cloud)
flags = dict(each.partition("=")[::2] for each in rest if each.startswith("--"))
assert sys.argv[1:4] == ["compute", "tpus", "tpu-vm"] and flags["--zone"] and flags["--project"]
read = lambda name: open(name).read().strip() if os.path.exists(name) else ""
state = read("state")
print(verb, file=open("calls", "a"), flush=True)
if read("fail-" + verb)[read("calls").split().count(verb) - 1 :].startswith("x"):
    sys.exit("ERROR: unavailable")
if verb == "list":
    node = {"name": "projects/p/locations/z/nodes/bert", "state": state}
    print(json.dumps([node | {"labels": json.loads(read("labels"))}] if state else []))
elif verb == "create":
    assert not state and flags["--version"]
    labels = dict(each.split("=") for each in flags["--labels"].split(","))
    print(json.dumps(labels), file=open("labels", "w"))
    print("READY", file=open("state", "w"))
    for worker in range(2 if flags["--accelerator-type"] == "v6e-16" else 1):
        os.makedirs(f"workers/{worker}")
elif verb == "delete":
    os.system("rm -rf state workers")
else:
    if state != "READY":
        sys.exit("ERROR: not ready")
    os.environ["SCRIPT"] = flags.get("--command") or f"cp '{rest[0]}' ."
    workers = os.listdir("workers") if flags["--worker"] == "all" else [flags["--worker"]]
    sys.exit(any([os.system(f'cd workers/{each} && bash -c "$SCRIPT"') for each in workers]))
"""
PIP = 'mkdir -p tools/bin && cp "$CLOUD/uv" tools/bin'
UV = 'mkdir -p .venv/bin && cp "$CLOUD/bert-jax" .venv/bin'
BERT_JAX = """printf '%s\\0' "$@" >../arguments
echo started >>"$CLOUD/starts"
echo "step 1"
. "$CLOUD/training"
"""
PREEMPT_ONCE = """if mkdir "$CLOUD/once" 2>/dev/null
then echo PREEMPTED >"$CLOUD/next"; mv "$CLOUD/next" "$CLOUD/state"; exit 143; fi"""
WAIT_FOR_GO = 'while [ -d "$PWD" ] && [ ! -e "$CLOUD/go" ]; do sleep 0.02; done'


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

    def start(self, verb, *flags):
        command = [self.checkout / "scripts/launch_tpu", verb, "bert", "--project=p", "--zone=z"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*command, *flags], env=self.env, text=True, **pipes)

    def launch(self, verb, *flags, answer="y\n"):
        process = self.start(verb, *flags)
        process.out, process.err = process.communicate(answer)
        assert "Traceback" not in process.err
        return process

    def run(self, *flags, train=BUCKET, answer="y\n"):
        return self.launch("run", "--type=v6e-8", "--poll=0", *flags, "--", *train, answer=answer)

    def detach(self):
        """Starts a run that lasts until `go` exists, and stops the launcher."""
        self.write("training", WAIT_FOR_GO)
        process = self.start("run", "--type=v6e-8", "--poll=0", "--yes", "--", *BUCKET)
        assert process.stdout.readline() == "step 1\n"
        process.send_signal(signal.SIGTERM)
        return process.communicate()[1]

    @property
    def changes(self):
        return [verb for verb in self.words("calls") if verb in ("create", "delete")]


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
    assert cloud.run("--spot").returncode == 0 and len(cloud.words("starts")) == 2
    assert cloud.changes == ["create", "delete", "create", "create", "create", "delete"]


@pytest.mark.parametrize("status", [1, 143])
def test_a_failure_is_shown_and_not_retried(cloud, status):
    cloud.write("training", f"echo diverged >&2; exit {status}")
    result = cloud.run("--spot")
    assert result.returncode == 1 and "diverged" in result.out and f"status {status}" in result.err
    assert cloud.changes == ["create", "delete"] and len(cloud.words("starts")) == 1


def test_a_failed_installation_leaves_no_tpu(cloud):
    cloud.program("uv", "echo no such wheel >&2; exit 1")
    assert "no such wheel" in cloud.run().err and cloud.changes == ["create", "delete"]


def test_a_tpu_deleted_by_hand_is_not_created_again(cloud):
    cloud.write("training", ': >"$CLOUD/state"')
    assert cloud.run("--spot").returncode == 1 and cloud.changes == ["create"]


def test_a_stopped_launcher_warns_of_the_bill_and_returns_to_the_same_run(cloud):
    assert "launch_tpu delete bert" in cloud.detach()
    assert "another command" in cloud.run(train=["--workdir=gs://bucket/other"]).err
    process = cloud.start("run", "--type=v6e-8", "--poll=0", "--yes", "--", *BUCKET)
    assert any(line.startswith("Training.") for line in process.stderr)
    cloud.write("go", "")
    process.communicate()
    assert process.returncode == 0 and len(cloud.words("starts")) == 1
    assert cloud.changes == ["create", "delete"]


def test_lost_contact_never_deletes_a_tpu(cloud):
    cloud.write("fail-list", ".." + "x" * 60)
    result = cloud.run()
    assert "Gave up" in result.err and "launch_tpu delete bert" in result.err
    assert cloud.changes == ["create"]


@pytest.mark.parametrize("labels", [{}, {"bert-jax-owner": "a-colleague"}])
def test_a_namesake_is_neither_used_nor_deleted(cloud, labels):
    cloud.write("state", "PREEMPTED")
    cloud.write("labels", json.dumps(labels))
    for result in cloud.run(), cloud.launch("logs"), cloud.launch("delete", "--yes"):
        assert result.returncode == 1 and "not created by this launcher" in result.err
    assert set(cloud.words("calls")) == {"list"}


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
