"""The processes of test_faults.py: a command that gets a signal, or a disk that is too small."""

import importlib
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

SLOW_IMPORTS = ["bert_jax.fitting.fit", "bert_jax.inference.encoder", "bert_jax.rows.cooccurrence"]
SLOW_IMPORTS += ["tensorflow"]
_FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.remove")


def run(arguments, log, stop=None, pattern="", nth=0, delay=0):
    """Runs `bert-jax`, and sends it `stop` after it has touched matching paths `nth` times."""
    from bert_jax.__main__ import main
    from bert_jax.rows import chunks, records
    from bert_jax.training.journal import Journal

    def add(journal, report, add=Journal.add):
        count("open", ["a step"])  # A step touches no file.
        add(journal, report)

    def count(event, details):
        nonlocal nth
        if event in _FILE_EVENTS and re.search(pattern, str(details[0])) and not (nth := nth - 1):
            if delay:
                threading.Timer(delay, os.kill, [os.getpid(), stop]).start()
            else:
                os.kill(os.getpid(), stop)

    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    chunks.CHUNK_CHARACTERS, records.NOTE_SECONDS = 10_000, 0  # as many shards as a large corpus
    if stop:
        sys.addaudithook(count)
        Journal.add = add
    sys.argv = ["bert-jax", *arguments]
    main()


def run_on_a_growing_disk(disk, commands):
    """Gives each command a little more room until it succeeds, and yields what it said before."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", disk], check=True)
    for verb, arguments in commands.items():
        messages = []
        for room in (4 * 3**power for power in range(9)):
            size = shutil.disk_usage(disk).used // 1024 + room
            subprocess.run(["mount", "-o", f"remount,size={size}k", disk], check=True)
            with TemporaryDirectory() as folder:
                log = Path(folder, "log")
                process = multiprocessing.get_context("fork").Process(
                    None, run, args=(arguments, log)
                )
                process.start()
                process.join(60)
                process.kill()
                if process.exitcode == 0:
                    break
                messages.append(log.read_text())
        yield verb, messages


if __name__ == "__main__":
    disk, commands, copy = sys.argv[1:]
    for name in SLOW_IMPORTS:
        importlib.import_module(name)
    print(json.dumps(dict(run_on_a_growing_disk(disk, json.loads(commands)))))
    shutil.copytree(disk, copy)
