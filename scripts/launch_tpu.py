"""Train on a Cloud TPU: create it, install this checkout, outlast interruptions, delete it."""

from __future__ import annotations  # The system's Python may be older than the package needs.

import argparse
import shlex
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tpu_launcher import workers
from tpu_launcher.cloud import JOB_LABEL, TRANSFER_SECONDS, Phase, QueuedTpu, Tpu, locate
from tpu_launcher.job import Failure, GaveUp, Job, say
from tpu_launcher.launch import Launch

CHECKOUT = Path(__file__).resolve().parents[1]
LARGEST_SINGLE_HOST = 8
IMAGES = {
    **dict.fromkeys(("v2", "v3", "v4"), "tpu-ubuntu2204-base"),
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}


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
    existing = tpu.find()
    if existing and tpu.labels(existing).get(JOB_LABEL) != job.digest:
        raise Failure(f"{tpu.name} was made for another command. Delete it, or use another name.")
    if isinstance(tpu, QueuedTpu) != options.queued:
        raise Failure(
            f"{tpu.name} was made {'without' if options.queued else 'with'} --queued. "
            "Run it the same way, or delete it."
        )
    creation = "queues for" if options.queued else "creates"
    ending = "deletes it when training ends" if job.outlives_tpu else "does NOT delete it"
    confirm(
        options,
        f"This {'returns to' if existing else creation} {tpu.name}, "
        f"{'a spot' if job.spot else 'an on-demand'} {job.accelerator} ({job.image}) "
        f"in {tpu.zone}, billed to {tpu.project}, and runs:\n"
        f"  bert-jax train {shlex.join(job.arguments)}\n"
        f"The launcher {ending}. If the launcher stops first, the TPU stays and is billed.",
    )
    with tempfile.TemporaryDirectory() as folder:
        pack_checkout(archive := Path(folder, "checkout.tar.gz"))
        if not existing:
            tpu.create(job)
        Launch(tpu, job, archive).run()


def show_log(tpu: Tpu, worker: str) -> None:
    state = tpu.state()
    if state.phase not in (Phase.PRESENT, Phase.MAINTENANCE):
        raise Failure(f"{tpu.name} {state.description}, so there is no log to read.")
    print(tpu.ssh(workers.WHOLE_LOG, worker, TRANSFER_SECONDS), end="")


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
        flags.add_argument("--queued", action="store_true", help="use a queued resource")
        flags.add_argument("--poll", type=float, default=30, help="seconds between looks (30)")
        return flags

    flags = verb("run", "run `bert-jax train` with the arguments after `--`, or return to that run")
    flags.add_argument("--type", required=True, help="the accelerator type, such as v6e-8")
    flags.add_argument("--version", help="the TPU software version (default: by type)")
    flags.add_argument("--spot", action="store_true", help="cheaper, and may be preempted")
    flags = verb("logs", "print the training log")
    flags.add_argument("--worker", default="all", help="a worker's number (default: all)")
    verb("delete", "delete a TPU or a queued request that this launcher created")
    return parser.parse_args(argv)


def main(argv: list[str]) -> None:
    split = argv.index("--") if "--" in argv else len(argv)
    options = parse(argv[:split])
    details = options.name, options.project, options.zone, options.dry_run, options.poll
    direct, queued = Tpu(*details), QueuedTpu(*details)
    tpu = queued if options.queued else direct
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        job = read_job(options, argv[split + 1 :]) if options.verb == "run" else None
        tpu = locate(direct, queued) or tpu
        if job:
            run(tpu, job, options)
        elif not tpu.find() and not tpu.dry_run:
            raise Failure(f"There is no TPU named {tpu.name} in {tpu.zone}.")
        elif options.verb == "logs":
            show_log(tpu, options.worker)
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
            say(f"{tpu.name} {tpu.billing} until you run:\n  {delete}")


if __name__ == "__main__":
    main(sys.argv[1:])
