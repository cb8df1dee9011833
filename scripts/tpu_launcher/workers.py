"""The scripts that workers run in their home folders, and how to read their answers.

Both gcloud and the launcher repeat a script whose connection drops, so each may run twice.
"""

from __future__ import annotations

import re
import secrets
import shlex

RUNNING, FINISHED = "running", "0"
# After SIGTERM, after a reboot, and with no record of how training ended.
INTERRUPTED = {"143", "rebooted", "absent"}

# uv brings a Python that is newer than the image's. The lock waits for an earlier attempt, which
# goes on when its connection is cut.
INSTALL = """set -e
exec 8>install.lock
flock 8
printf '%s\\n' {versions} >versions.txt
python3 -m pip install --quiet --upgrade --constraint versions.txt --target tools uv
mkdir -p bert-jax
tar -xzf checkout.tar.gz -C bert-jax
cd bert-jax
../tools/bin/uv venv --quiet --allow-existing --python 3.12 .venv
../tools/bin/uv pip install --quiet --python .venv --constraint ../versions.txt \\
  --editable '.[tpu]'"""
# uv is listed too, because its version decides that of Python.
VERSIONS = """[ -x bert-jax/.venv/bin/bert-jax ] || exit 0
set -e
tools/bin/uv pip freeze --quiet --python bert-jax/.venv --exclude-editable
tools/bin/uv --version | sed 's/ /==/; s/ .*//'"""
# The lock is held for as long as training lives. The trap lets it save on a shutdown. The token
# keeps a repetition from starting one worker again after its training has ended.
START = """exec 9>train.lock
flock -n 9 || exit 0
[ "$(cat train.token 2>/dev/null)" != {token} ] || exit 0
rm -f train.exit train.pid
echo {token} >train.token
cat /proc/sys/kernel/random/boot_id >train.boot
nohup setsid sh -c 'trap : TERM; echo $$ >train.pid; cd bert-jax
.venv/bin/bert-jax train "$@" 9>&-
echo $? >../train.exit' sh {arguments} >>train.log 2>&1 </dev/null &"""
# A shutdown can make training fail in any way, so a new boot counts for more than an exit status.
STATUS = """exec 9>train.lock
flock -n 9 || { echo status=running; exit; }
status=$(cat train.exit 2>/dev/null)
boot=$(cat /proc/sys/kernel/random/boot_id)
if [ "$status" != 0 ] && [ -e train.boot ] && [ "$(cat train.boot)" != "$boot" ]
then echo status=rebooted
else echo "status=${status:-absent}"; fi"""
# The shell around training is spared, so the lock is free only when the chips are.
KILL = """exec 9>train.lock
flock -n 9 || pkill -KILL -P "$(cat train.pid)" || true"""
NEW_LOG = """touch train.log train.shown
tail -c +$(($(wc -c <train.shown) + 1)) train.log | tee -a train.shown"""
WHOLE_LOG = "cat train.log"


def install_script(versions: list[str]) -> str:
    return INSTALL.format(versions=shlex.join(versions))


def start_script(arguments: list[str]) -> str:
    return START.format(token=secrets.token_hex(8), arguments=shlex.join(arguments))


def read_statuses(answer: str) -> set[str]:
    return set(re.findall(r"status=(\w+)", answer))


def read_versions(answer: str) -> list[str]:
    """Only names and versions, never an address that a package came from."""
    return re.findall(r"^[\w.-]+==[\w.!+]+$", answer, re.MULTILINE)


def read_saved_step(log: str) -> int:
    """The latest step that this part of the log shows to be in a checkpoint, or 0."""
    steps = re.findall(r"(?:Resuming from|Stopped and saved at) step (\d[\d,]*)", log)
    return max((int(step.replace(",", "")) for step in steps), default=0)
