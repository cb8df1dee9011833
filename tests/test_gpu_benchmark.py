"""A rehearsal of the GPU benchmark, at a tiny size."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def benchmark(*arguments):
    sizes = "--sizes", "tiny", "--tokens", "1024", "--texts", "64"
    return subprocess.check_output(
        [sys.executable, "-m", "benchmarks.gpu", *arguments, *sizes],
        cwd=Path(__file__).parents[1],
        # Compiling PyTorch for the CPU would take minutes.
        env=os.environ | {"TORCHDYNAMO_DISABLE": "1"},
        text=True,
    )


def test_every_kind_of_case_is_compared_with_a_peer():
    table = benchmark("length 128; dropout 0.1, 0.1|short|one text|whole")
    compared = re.findall(r"^\| (\w+) .*\(\d+\.\d\dx\) \|$", table, re.M)
    assert compared == ["pretrain", "classify", "embed", "one", "whole", "whole"]


@pytest.mark.skipif(not os.environ.get("THOROUGH"), reason="set THOROUGH=1")
def test_the_candidates_that_need_no_gpu_run():
    table = benchmark("--candidates", "pretrain.*scan|classify.*dispatch")
    assert re.findall(r"; ([\w ]+) \| [\d,]+ \|", table) == ["scan", "10 steps a dispatch"]
