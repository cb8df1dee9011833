"""`bert-jax train` for test_hosts.py, with a last host that is late at the stage named first."""

import sys
import time

import jax

from bert_jax import train
from bert_jax.cli import command
from bert_jax.devices import hosts
from bert_jax.fitting import fit as fitting
from bert_jax.fitting.dataset import Preparation
from bert_jax.rows import cooccurrence
from bert_jax.training.evaluation import Evaluator


def late(function, seconds=35):  # Gloo waits for 30.
    def call(*arguments):
        if jax.process_index() == jax.process_count() - 1:
            time.sleep(seconds)
        return function(*arguments)

    return call


def only_on_the_leader(function):
    def call(*arguments):
        assert hosts.is_leader(), "a follower prepares data"
        return function(*arguments)

    return call


def plan_that_compares(*arguments, plan=fitting.make_plan):
    print(f"The least is {hosts.least(2**40 - jax.process_index())}.", file=sys.stderr)
    return plan(*arguments)


if __name__ == "__main__":
    stage = sys.argv.pop(1)
    hosts._BROADCAST_BYTES = 50_001  # so that data takes several parts, of no whole words
    Preparation.__init__ = only_on_the_leader(Preparation.__init__)
    if stage == "planning":
        fitting.make_plan = late(plan_that_compares)
    elif stage == "counting":
        cooccurrence.token_vectors = late(cooccurrence.token_vectors)
    else:  # The step and the evaluation are compiled during this call.
        Evaluator.prepare = late(Evaluator.prepare, seconds=70)
    command.run(train.main)
