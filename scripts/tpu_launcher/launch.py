"""Keeps a job training to its end, through reboots, preemptions and lost connections."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import workers
from .cloud import NODES, Phase, State, Tpu
from .job import Failure, GaveUp, GcloudError, Job, TpuLost, config_folder, say
from .workers import FINISHED, INTERRUPTED, RUNNING

T = TypeVar("T")

ATTEMPTS = 60  # At reaching the TPU, or at replacing it.
MAINTENANCE_POLLS = 240  # After these, the TPU is taken not to come back.
GRACE_POLLS = 6  # For the workers to stop, and for the cause to show.
INSTALL_ATTEMPTS = 5
INSTALL_SECONDS = 1800
RESTARTS_WITHOUT_PROGRESS = 5


@dataclass
class Launch:
    tpu: Tpu
    job: Job
    archive: Path
    saved_step: int = 0
    restarts_since_saving: int = 0

    @property
    def versions_file(self) -> Path:
        """Kept on this machine, so that it outlives both the TPU and the launcher."""
        return config_folder() / "versions" / f"{self.tpu.name}-{self.job.digest}.txt"

    def run(self) -> None:
        """Trains to the end, then releases the TPU unless it holds the only copy of the run."""
        self.wait_for_capacity()
        try:
            self.train_through_replacements()
        except TpuLost:
            raise  # It was not replaced, so it held the workdir, and there is nothing to fetch.
        except Failure:
            self.release()
            raise
        if not self.tpu.dry_run:
            self.versions_file.unlink(missing_ok=True)
        self.release()

    def wait_for_capacity(self) -> None:
        """Has no limit, because a request may stand in the queue for days."""
        reported: State | None = None
        while (state := self.patiently(self.tpu.state)).phase is Phase.PENDING:
            if state != reported:
                say(f"{self.tpu.name} {state.description}.")
                reported = state
            self.tpu.pause()
        if state.phase is Phase.REFUSED:
            self.patiently(self.tpu.delete)  # A failed request keeps its name until deleted.
            raise GcloudError(f"The request for {self.tpu.name} {state.description}.")

    def train_through_replacements(self) -> None:
        while True:
            try:
                return self.train_through_restarts()
            except TpuLost as loss:
                if not self.job.outlives_tpu:
                    raise
                say(f"{loss} Training resumes on a new TPU.")
            self.patiently(self.tpu.delete)
            self.patiently(self.obtain_tpu)

    def obtain_tpu(self) -> None:
        self.tpu.create(self.job)
        self.wait_for_capacity()

    def train_through_restarts(self) -> None:
        if RUNNING in self.poll():
            self.record_versions()  # Another machine's launcher may have started this run.
        else:
            self.start()
        say("Training. Ctrl-C leaves it running.")
        while (statuses := self.watch()) != {FINISHED}:
            causes = ", ".join(sorted(statuses - {RUNNING, FINISHED}))
            if not statuses & INTERRUPTED:
                raise Failure(f"Training stopped, with exit status {causes}.")
            if self.restarts_since_saving == RESTARTS_WITHOUT_PROGRESS:
                raise Failure(
                    f"Training was restarted {RESTARTS_WITHOUT_PROGRESS} times without a new "
                    f"checkpoint, and stopped again ({causes}). Look in the log for the cause, "
                    "or lower train.checkpoint_every."
                )
            self.restarts_since_saving += 1
            say(f"Training was interrupted ({causes}). Restarting it on {self.tpu.name}.")
            if RUNNING in statuses:
                self.kill_training()
            self.start()

    def watch(self) -> set[str]:
        """Follows training until it stops on some worker, and returns all workers' statuses."""
        while (statuses := self.poll()) in ({RUNNING}, {RUNNING, FINISHED}):
            self.tpu.pause()
        if statuses == {FINISHED} or self.tpu.dry_run:
            return {FINISHED}
        # A worker that loses a peer fails like any other, and may do so before the peer's reboot
        # or the TPU's preemption shows. After SIGTERM, the other workers may still be saving.
        say("Training has stopped on a worker. Checking for a reboot or a preemption.")
        for _ in range(GRACE_POLLS):
            if statuses & INTERRUPTED and RUNNING not in statuses:
                break
            self.tpu.pause()
            statuses = self.poll()
        return statuses

    def kill_training(self) -> None:
        """A worker that still waits for its old peers would never join the new ones."""
        for _ in range(GRACE_POLLS):
            self.on_workers(lambda: self.tpu.ssh(workers.KILL))
            if RUNNING not in self.poll():
                return
            self.tpu.pause()
        raise TpuLost(f"Training on {self.tpu.name} cannot be stopped.")

    def start(self) -> None:
        """Installs before a restart too, because a repaired worker may have a new disk."""
        if not self.versions_file.exists():
            say("Choosing the package versions on worker 0.")
            self.install("0")
        say("Installing this checkout on all workers.")
        self.install("all")
        script = workers.start_script(self.job.arguments)
        self.on_workers(lambda: self.tpu.ssh(script))

    def install(self, worker: str) -> None:
        versions = self.versions_file.read_text().split() if self.versions_file.exists() else []
        for _ in range(INSTALL_ATTEMPTS):
            try:
                self.tpu.copy(str(self.archive), worker)
                self.tpu.ssh(workers.install_script(versions), worker, INSTALL_SECONDS)
            except GcloudError as error:
                say(error)
                self.tpu.pause()
                self.poll()  # Waits out a reboot, so that it costs only one attempt.
            else:
                return self.record_versions()
        advice = f" To choose the versions afresh, remove {self.versions_file}." if versions else ""
        raise Failure(f"The installation failed {INSTALL_ATTEMPTS} times.{advice}")

    def record_versions(self) -> None:
        answer = self.on_workers(lambda: self.tpu.ssh(workers.VERSIONS, "0"))
        if versions := workers.read_versions(answer):
            self.versions_file.parent.mkdir(parents=True, exist_ok=True)
            draft = self.versions_file.with_suffix(".partial")
            draft.write_text("\n".join(versions) + "\n")
            draft.replace(self.versions_file)

    def poll(self) -> set[str]:
        """Prints what the workers logged since the last poll, and returns their statuses."""

        def ask() -> tuple[set[str], str]:
            statuses = workers.read_statuses(self.tpu.ssh(workers.STATUS))
            if not statuses and not self.tpu.dry_run:
                raise GcloudError(f"No worker of {self.tpu.name} answered.")
            return statuses, self.tpu.ssh(workers.NEW_LOG)  # Second, to catch the last words.

        statuses, log = self.on_workers(ask)
        print(log, end="", flush=True)
        if (step := workers.read_saved_step(log)) > self.saved_step:
            self.saved_step, self.restarts_since_saving = step, 0
        return statuses

    def on_workers(self, action: Callable[[], T]) -> T:
        """Repeats an action until the workers answer, or the TPU turns out to be gone."""

        def through_maintenance() -> T:
            for _ in range(MAINTENANCE_POLLS):
                state = self.tpu.state()
                message = f"{self.tpu.name} {state.description}."
                if state.phase is Phase.DELETED:
                    raise Failure(message)
                if state.phase in (Phase.LOST, Phase.REFUSED):
                    raise TpuLost(message)
                try:
                    return action()
                except GcloudError:
                    if state.phase is not Phase.MAINTENANCE:
                        raise
                say(f"{message} Waiting.")
                self.tpu.pause()
            raise TpuLost(f"{self.tpu.name} has not come back from maintenance.")

        return self.patiently(through_maintenance)

    def release(self) -> None:
        if self.job.outlives_tpu:
            self.patiently(self.tpu.delete)
        elif self.tpu.may_be_billed:
            source = f"{self.tpu.name}:{Path('bert-jax', self.job.workdir)}"
            copy = shlex.join(self.tpu.command(NODES, "scp", "--recurse", source, "."))
            say(f"The workdir is only on {self.tpu.name}, now idle. Fetch it:\n  {copy}")

    def patiently(self, action: Callable[[], T]) -> T:
        for _ in range(ATTEMPTS):
            try:
                return action()
            except GcloudError as error:
                say(error)
                self.tpu.pause()
        raise GaveUp(f"Gave up after {ATTEMPTS} attempts. Run the same command to go on.")
