"""Train on a Cloud TPU: create it, install this checkout, outlast preemptions, delete it."""

from __future__ import annotations  # The system's Python may be older than the package needs.

import argparse
import hashlib
import json
import re
import secrets
import shlex
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parents[1]
OWNER_LABEL, JOB_LABEL = "bert-jax-owner", "bert-jax-job"
PREEMPTED, DELETED = {"PREEMPTED", "TERMINATED"}, {"DELETING", "DELETED"}
ATTEMPTS = 60  # At reaching the TPU, or at replacing it.
GRACE_POLLS = 6  # Training can die of a preemption before the TPU's state shows one.
LARGEST_SINGLE_HOST = 8
IMAGES = {
    **dict.fromkeys(("v2", "v3", "v4"), "tpu-ubuntu2204-base"),
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}

# What the workers run, in their home folders. gcloud repeats a command whose connection drops,
# so each may run twice. uv brings a Python that is newer than the image's.
INSTALL = """set -e
python3 -m pip install --quiet --upgrade --target tools uv
mkdir -p bert-jax
tar -xzf checkout.tar.gz -C bert-jax
cd bert-jax
../tools/bin/uv venv --quiet --allow-existing --python 3.12 .venv
../tools/bin/uv pip install --quiet --python .venv --editable '.[tpu]'"""
# The lock is held for as long as training lives. The trap lets it save on a shutdown.
START = """exec 9>train.lock
flock -n 9 || exit 0
rm -f train.exit
nohup setsid sh -c 'trap : TERM; cd bert-jax; .venv/bin/bert-jax train "$@" 9>&-
echo $? >../train.exit' sh {arguments} >>train.log 2>&1 </dev/null &"""
STATUS = """exec 9>train.lock
if flock -n 9
then echo "status=$(cat train.exit 2>/dev/null || echo absent)"
else echo status=running; fi"""
NEW_LOG = """touch train.log train.shown
tail -c +$(($(wc -c <train.shown) + 1)) train.log | tee -a train.shown"""


class Failure(Exception):
    """Ends the launch with a message."""


class GcloudError(Failure):
    """May pass: the network was down, or the zone was full."""


class GaveUp(Exception):
    """Not a Failure, which deletes the TPU: for all we know, training goes on."""


def say(message: object) -> None:
    print(message, file=sys.stderr)


def owner_id(dry_run: bool = False) -> str:
    """Labels this user's TPUs, since a name does not prove who made one."""
    path = Path.home() / ".config/bert-jax/launcher-id"
    if not path.exists():
        if dry_run:
            return "ID"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(secrets.token_hex(8))
    return path.read_text().strip()


@dataclass(frozen=True)
class Job:
    accelerator: str
    image: str
    spot: bool
    arguments: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    @property
    def workdir(self) -> str:
        parser = argparse.ArgumentParser("bert-jax train", add_help=False, allow_abbrev=False)
        parser.add_argument("--workdir", default="runs")
        return parser.parse_known_args(self.arguments)[0].workdir

    @property
    def outlives_tpu(self) -> bool:
        return self.workdir.startswith("gs://")


@dataclass
class Tpu:
    name: str
    project: str
    zone: str
    dry_run: bool
    may_be_billed: bool = False

    @property
    def place(self) -> list[str]:
        return [f"--project={self.project}", f"--zone={self.zone}"]

    def command(self, *arguments: str) -> list[str]:
        return ["gcloud", "compute", "tpus", "tpu-vm", *arguments, *self.place, "--quiet"]

    def gcloud(self, *arguments: str) -> str:
        command = self.command(*arguments)
        if self.dry_run:
            print(shlex.join(command), flush=True)
            return ""
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if result.returncode:
            raise GcloudError(f"gcloud {arguments[0]} failed:\n{result.stderr.strip()}")
        return result.stdout

    def ssh(self, script: str, worker: str = "all") -> str:
        return self.gcloud("ssh", self.name, f"--worker={worker}", f"--command={script}")

    def find(self) -> dict[str, Any] | None:
        """Our TPU, if it exists. Unlike `describe`, `list` tells absence from an error."""
        for node in json.loads(self.gcloud("list", "--format=json") or "[]"):
            if node["name"].rpartition("/")[2] == self.name:
                self.may_be_billed = node.get("labels", {}).get(OWNER_LABEL) == owner_id()
                if not self.may_be_billed:
                    raise Failure(f"{self.name} was not created by this launcher; leaving it be.")
                return node
        self.may_be_billed = False
        return None

    def state(self) -> str:
        node = self.find()
        return node["state"] if node else "DELETED"

    def create(self, job: Job) -> None:
        say(f"Creating {self.name}.")
        self.may_be_billed = not self.dry_run
        flags = [f"--accelerator-type={job.accelerator}", f"--version={job.image}"]
        flags += [f"--labels={OWNER_LABEL}={owner_id(self.dry_run)},{JOB_LABEL}={job.digest}"]
        try:
            self.gcloud("create", self.name, *flags, *(["--spot"] if job.spot else []))
        except GcloudError:
            self.delete()  # Whatever is half made.
            raise

    def delete(self) -> None:
        if self.find() or self.dry_run:
            say(f"Deleting {self.name}.")
            self.gcloud("delete", self.name)
            self.may_be_billed = False


@dataclass
class Launch:
    tpu: Tpu
    job: Job
    archive: Path
    poll_seconds: float

    def run(self) -> None:
        """Trains to the end, then releases the TPU unless it holds the only copy of the run."""
        try:
            self.train_through_preemptions()
        except Failure:
            self.release()
            raise
        self.release()

    def train_through_preemptions(self) -> None:
        while True:
            try:
                return self.train()
            except Failure as failure:
                if not self.job.outlives_tpu or not self.was_preempted():
                    raise
                say(f"{failure}\n{self.tpu.name} was preempted. Training resumes on a new one.")
            self.patiently(self.tpu.delete)
            self.patiently(lambda: self.tpu.create(self.job))

    def train(self) -> None:
        if "running" not in self.patiently(self.poll):
            say("Installing this checkout on all workers.")
            self.tpu.gcloud("scp", str(self.archive), f"{self.tpu.name}:", "--worker=all")
            self.tpu.ssh(INSTALL)
            self.tpu.ssh(START.format(arguments=shlex.join(self.job.arguments)))
        say("Training. Ctrl-C leaves it running.")
        while (statuses := self.patiently(self.poll)) != {"0"} and not self.tpu.dry_run:
            if failed := statuses - {"running", "0"}:
                raise Failure(f"Training stopped, with exit status {', '.join(sorted(failed))}.")
            time.sleep(self.poll_seconds)

    def poll(self) -> set[str]:
        """Prints what the workers logged since the last poll, and returns their statuses."""
        if (state := self.tpu.state()) in PREEMPTED | DELETED and not self.tpu.dry_run:
            raise Failure(f"{self.tpu.name} is {state.lower()}.")
        statuses = set(re.findall(r"status=(\w+)", self.tpu.ssh(STATUS)))
        print(self.tpu.ssh(NEW_LOG), end="", flush=True)  # Second, to catch the last words.
        return statuses

    def was_preempted(self) -> bool:
        """Only the TPU's state can tell: a worker that loses its peers fails like any other."""
        say("Checking for a preemption.")
        for _ in range(GRACE_POLLS):
            if (state := self.patiently(self.tpu.state)) in PREEMPTED | DELETED:
                break
            time.sleep(self.poll_seconds)
        return state in PREEMPTED

    def release(self) -> None:
        if self.job.outlives_tpu:
            self.patiently(self.tpu.delete)
        elif self.tpu.may_be_billed:
            source = f"{self.tpu.name}:{Path('bert-jax', self.job.workdir)}"
            copy = shlex.join(self.tpu.command("scp", "--recurse", source, "."))
            say(f"The workdir is only on {self.tpu.name}, now idle. Fetch it:\n  {copy}")

    def patiently(self, action: Callable[[], T]) -> T:
        for _ in range(ATTEMPTS):
            try:
                return action()
            except GcloudError as error:
                say(error)
                time.sleep(self.poll_seconds)
        raise GaveUp(f"Gave up after {ATTEMPTS} attempts. Run the same command to go on.")


def pack_checkout(archive: Path) -> None:
    """Tracked files as they are now. Packed once, so that every resumption runs the same code."""
    listing = subprocess.run(
        ["git", "ls-files", "-z"], cwd=CHECKOUT, capture_output=True, text=True
    )
    if listing.returncode or not listing.stdout:
        raise Failure(f"Only files that git tracks are installed, and {CHECKOUT} has none.")
    with tarfile.open(archive, "w:gz") as tar:
        for name in listing.stdout.split("\0")[:-1]:
            if (CHECKOUT / name).exists():
                tar.add(CHECKOUT / name, name, recursive=False)


def read_job(options: argparse.Namespace, arguments: list[str]) -> Job:
    generation, _, size = options.type.rpartition("-")
    if not size.isdigit() or not (image := options.version or IMAGES.get(generation)):
        raise Failure(f"Unknown type {options.type}. Name one like v6e-8, or add --version.")
    if not arguments:
        raise Failure("Put the arguments of `bert-jax train` after `--`.")
    job = Job(options.type, image, options.spot, arguments)
    if (job.spot or int(size) > LARGEST_SINGLE_HOST) and not job.outlives_tpu:
        raise Failure(
            "A spot TPU loses its disk, and the workers of a slice share none. "
            "Add --workdir gs://BUCKET/RUN after `--`."
        )
    return job


def confirm(options: argparse.Namespace, plan: str) -> None:
    say(plan)
    if not (options.yes or options.dry_run):
        say("Go ahead? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Failure("Nothing was changed. --yes skips the question.")


def run(tpu: Tpu, job: Job, options: argparse.Namespace) -> None:
    node = tpu.find()
    if node and node["labels"].get(JOB_LABEL) != job.digest:
        raise Failure(f"{tpu.name} was made for another command. Delete it, or use another name.")
    ending = "deletes it when training ends" if job.outlives_tpu else "does NOT delete it"
    confirm(
        options,
        f"This {'returns to' if node else 'creates'} {tpu.name}, "
        f"{'a spot' if job.spot else 'an on-demand'} {job.accelerator} ({job.image}) "
        f"in {tpu.zone}, billed to {tpu.project}, and runs:\n"
        f"  bert-jax train {shlex.join(job.arguments)}\n"
        f"The launcher {ending}. If the launcher stops first, the TPU stays and is billed.",
    )
    with tempfile.TemporaryDirectory() as folder:
        pack_checkout(archive := Path(folder, "checkout.tar.gz"))
        if not node:
            tpu.create(job)
        Launch(tpu, job, archive, options.poll).run()


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/launch_tpu", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)

    def verb(name: str, summary: str) -> argparse.ArgumentParser:
        flags = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        flags.add_argument("name", help="the TPU's name")
        flags.add_argument("--project", required=True)
        flags.add_argument("--zone", required=True)
        flags.add_argument("--dry-run", action="store_true", help="only print the gcloud commands")
        flags.add_argument("--yes", action="store_true", help="do not ask first")
        return flags

    flags = verb("run", "run `bert-jax train` with the arguments after `--`, or return to that run")
    flags.add_argument("--type", required=True, help="the accelerator type, such as v6e-8")
    flags.add_argument("--version", help="the TPU software version (default: by type)")
    flags.add_argument("--spot", action="store_true", help="cheaper, and may be preempted")
    flags.add_argument("--poll", type=float, default=30, help="seconds between looks (default: 30)")
    flags = verb("logs", "print the training log")
    flags.add_argument("--worker", default="all", help="a worker's number (default: all)")
    verb("delete", "delete a TPU that this launcher created")
    return parser.parse_args(argv)


def main(argv: list[str]) -> None:
    split = argv.index("--") if "--" in argv else len(argv)
    options = parse(argv[:split])
    tpu = Tpu(options.name, options.project, options.zone, options.dry_run)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.verb == "run":
            run(tpu, read_job(options, argv[split + 1 :]), options)
        elif not tpu.find() and not tpu.dry_run:
            raise Failure(f"There is no TPU named {tpu.name} in {tpu.zone}.")
        elif options.verb == "logs":
            print(tpu.ssh("cat train.log", options.worker), end="")
        else:
            confirm(options, f"This deletes {tpu.name}, with all that is on its disks.")
            tpu.delete()
    except (Failure, GaveUp, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        say("Stopped watching. Run the same command to go on.")
        sys.exit(128 + signal.SIGINT)
    finally:
        if tpu.may_be_billed:
            delete = shlex.join(["scripts/launch_tpu", "delete", tpu.name, *tpu.place])
            say(f"{tpu.name} is billed, even when idle, until you run:\n  {delete}")


if __name__ == "__main__":
    main(sys.argv[1:])
