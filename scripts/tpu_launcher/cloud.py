"""A TPU as gcloud shows it, whether it was created directly or through a queued resource."""

from __future__ import annotations

import json
import secrets
import shlex
import subprocess
import time
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from .job import Failure, GcloudError, Job, config_folder, say

OWNER_LABEL, JOB_LABEL = "bert-jax-owner", "bert-jax-job"
NODES, REQUESTS = "tpu-vm", "queued-resources"  # Two groups of `gcloud compute tpus`.

LIST_SECONDS = 120
SSH_SECONDS = 300  # gcloud itself tries each worker ten times.
TRANSFER_SECONDS = 600
OPERATION_SECONDS = 2100  # gcloud itself waits 30 minutes for a creation or a deletion.
# Ends the connection to a worker that has died, which would otherwise hang until the timeout.
KEEP_ALIVE = "-oServerAliveInterval=30"


class Phase(Enum):
    """What a state of the TPU API means for a launch."""

    PENDING = auto()
    PRESENT = auto()
    MAINTENANCE = auto()
    REFUSED = auto()
    LOST = auto()
    DELETED = auto()


class State(NamedTuple):
    phase: Phase
    description: str  # Follows the TPU's name in a message.


NODE_PHASES = {
    "CREATING": Phase.PENDING,
    **dict.fromkeys(("REPAIRING", "RESTARTING", "REIMAGING", "STARTING"), Phase.MAINTENANCE),
    **dict.fromkeys(("PREEMPTED", "TERMINATED"), Phase.LOST),
    "UNKNOWN": Phase.LOST,  # A repair has failed.
    "DELETING": Phase.DELETED,
}
PENDING_REQUEST = {"CREATING", "ACCEPTED", "WAITING_FOR_RESOURCES", "PROVISIONING"}
UNDELETABLE_REQUEST = {"CREATING", "PROVISIONING", "SUSPENDING", "DELETING"}


def owner_id(dry_run: bool = False) -> str:
    """Labels this user's TPUs, since a name does not prove who made one."""
    path = config_folder() / "launcher-id"
    if not path.exists():
        if dry_run:
            return "ID"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(secrets.token_hex(8))
    return path.read_text().strip()


def in_words(state: str) -> str:
    return state.lower().replace("_", " ")


def node_state(node: dict[str, Any] | None) -> State:
    if not node:
        return State(Phase.DELETED, "is deleted")
    name = node.get("state", "STATE_UNSPECIFIED")
    phase = NODE_PHASES.get(name, Phase.PRESENT)
    if phase is Phase.PRESENT and node.get("health") == "UNHEALTHY_MAINTENANCE":
        return State(Phase.MAINTENANCE, "is under maintenance")
    return State(phase, f"is {in_words(name)}")


@dataclass
class Tpu:
    """A TPU that is created directly, which fails if the zone is full."""

    name: str
    project: str
    zone: str
    dry_run: bool
    poll_seconds: float
    may_be_billed: bool = False

    group = NODES
    image_flag = "--version"
    billing = "is billed, even when idle,"

    @property
    def place(self) -> list[str]:
        return [f"--project={self.project}", f"--zone={self.zone}"]

    def pause(self) -> None:
        time.sleep(self.poll_seconds)

    def command(self, group: str, *arguments: str) -> list[str]:
        return ["gcloud", "compute", "tpus", group, *arguments, *self.place, "--quiet"]

    def gcloud(self, group: str, verb: str, *arguments: str, seconds: float) -> str:
        command = self.command(group, verb, *arguments)
        if self.dry_run:
            print(shlex.join(command), flush=True)
            return ""
        try:
            result = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise GcloudError(f"gcloud {verb} did not finish within {seconds} s.") from None
        if result.returncode:
            raise GcloudError(f"gcloud {verb} failed:\n{result.stderr.strip()}")
        return result.stdout

    def ssh(self, script: str, worker: str = "all", seconds: float = SSH_SECONDS) -> str:
        flags = f"--worker={worker}", f"--ssh-flag={KEEP_ALIVE}", f"--command={script}"
        return self.gcloud(NODES, "ssh", self.name, *flags, seconds=seconds)

    def copy(self, path: str, worker: str) -> None:
        flags = f"--worker={worker}", f"--scp-flag={KEEP_ALIVE}"
        self.gcloud(NODES, "scp", path, f"{self.name}:", *flags, seconds=TRANSFER_SECONDS)

    def namesake(self, group: str) -> dict[str, Any] | None:
        """Whoever made it. Unlike `describe`, `list` tells absence from an error."""
        listing = self.gcloud(group, "list", "--format=json", seconds=LIST_SECONDS)
        for resource in json.loads(listing or "[]"):
            if resource["name"].rpartition("/")[2] == self.name:
                return resource
        return None

    def labels(self, resource: dict[str, Any]) -> dict[str, str]:
        return resource.get("labels", {})

    def is_ours(self, resource: dict[str, Any]) -> bool:
        return self.labels(resource).get(OWNER_LABEL) == owner_id()

    def find(self) -> dict[str, Any] | None:
        """What this launcher created under the name, if it exists."""
        resource = self.namesake(self.group)
        self.may_be_billed = resource is not None and self.is_ours(resource)
        if resource and not self.may_be_billed:
            raise Failure(f"{self.name} was not created by this launcher; leaving it be.")
        return resource

    def state(self) -> State:
        resource = self.find()
        return State(Phase.PRESENT, "is ready") if self.dry_run else self.state_of(resource)

    def state_of(self, resource: dict[str, Any] | None) -> State:
        return node_state(resource)

    def creation_flags(self, job: Job) -> list[str]:
        return [
            f"--accelerator-type={job.accelerator}",
            f"{self.image_flag}={job.image}",
            f"--labels={OWNER_LABEL}={owner_id(self.dry_run)},{JOB_LABEL}={job.digest}",
            *(["--spot"] if job.spot else []),
        ]

    def create(self, job: Job) -> None:
        say(f"Creating {self.name}.")
        self.may_be_billed = not self.dry_run
        flags = self.creation_flags(job)
        try:
            self.gcloud(self.group, "create", self.name, *flags, seconds=OPERATION_SECONDS)
        except GcloudError:
            try:
                self.delete()  # Whatever is half made.
            except GcloudError as cleanup_error:
                say(cleanup_error)
            raise

    def delete(self) -> None:
        if self.find() or self.dry_run:
            self.send_deletion()

    def send_deletion(self, *flags: str) -> None:
        say(f"Deleting {self.name}.")
        self.gcloud(self.group, "delete", self.name, *flags, seconds=OPERATION_SECONDS)
        self.may_be_billed = False


class QueuedTpu(Tpu):
    """A request that waits for capacity, and the TPU of the same name that it is granted."""

    group = REQUESTS
    image_flag = "--runtime-version"
    billing = "keeps its request, and is billed whenever that is granted,"

    def labels(self, resource: dict[str, Any]) -> dict[str, str]:
        """A request has no labels of its own, only those of the nodes that it asks for."""
        specs = resource.get("tpu", {}).get("nodeSpec", [])
        return specs[0].get("node", {}).get("labels", {}) if specs else {}

    def state_of(self, resource: dict[str, Any] | None) -> State:
        if not resource or resource["state"]["state"] == "DELETING":
            return State(Phase.DELETED, "is deleted")
        details = resource["state"]
        if details["state"] in PENDING_REQUEST:
            return State(Phase.PENDING, f"is in the queue ({in_words(details['state'])})")
        if details["state"] == "FAILED":
            error = details.get("failedData", {}).get("error", {})
            return State(Phase.REFUSED, f"has failed ({error.get('message', 'no reason given')})")
        if details["state"] in ("SUSPENDING", "SUSPENDED"):
            if details.get("stateInitiator") == "USER":
                return State(Phase.DELETED, "is deleted")
            return State(Phase.LOST, "is preempted")
        state = node_state(self.namesake(NODES))
        if state.phase is Phase.DELETED:
            # A preemption deletes the node too. Only the request will tell who did it.
            return State(Phase.PRESENT, "has no machine")
        return state

    def creation_flags(self, job: Job) -> list[str]:
        return [f"--node-id={self.name}", *super().creation_flags(job)]

    def delete(self) -> None:
        reported = None
        while (request := self.find()) and request["state"]["state"] in UNDELETABLE_REQUEST:
            if (state := request["state"]["state"]) != reported:
                say(f"{self.name} cannot be deleted while it is {in_words(state)}. Waiting.")
                reported = state
            self.pause()
        if request or self.dry_run:
            self.send_deletion("--force")  # Deletes the request's node with it.


def locate(direct: Tpu, queued: QueuedTpu) -> Tpu | None:
    """Whichever of the two exists. Refuses a name that is someone else's."""
    node = direct.namesake(NODES)
    if node and direct.is_ours(node) and not node.get("queuedResource"):
        return direct
    if queued.find():
        return queued
    return direct if node and direct.find() else None
