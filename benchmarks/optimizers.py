"""Whether each optimizer's default rate suits it: held-out scores at that rate and around it."""

import argparse
import contextlib
import io

import bert_jax
from benchmarks.common import MODELS, SHARED_DATA, Table, require, scratch
from bert_jax.fitting.fit import dry_run
from bert_jax.presets import load_settings
from bert_jax.training.optimizer import OPTIMIZERS

# name: preset, held-out metric, keys
JOBS = {
    "fine-tune": (
        *("classify:plain", "accuracy"),
        {"init_from": MODELS["tiny"], "data.train": SHARED_DATA / "banking77/train.csv"},
    ),
    "pretrain": (
        *("pretrain:tiny", "masked_lm_loss"),
        {"data.train": SHARED_DATA / "wikitext2/wiki.valid.raw", "vocab.size": 2000},
    ),
}
RUN = {"train.steps": 300, "train.eval_every": 300}


def scores(job: str, optimizer: str, factors: list[float]) -> list[str]:
    """The default rate, then the score at each multiple of it."""
    preset, metric, keys = JOBS[job]
    settings = load_settings(preset, keys | RUN | {"train.optimizer": optimizer})
    rate = dry_run(settings).train.learning_rate
    cells = [f"{rate:.2g}"]
    for factor in factors:
        with scratch() as folder:
            varied = settings.updated({"train.learning_rate": rate * factor})
            try:
                cells.append(f"{bert_jax.fit(varied, folder)['eval'][metric]:.3f}")
            except bert_jax.UserError:
                cells.append("diverged")
    return cells


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--optimizers", nargs="+", default=OPTIMIZERS, choices=OPTIMIZERS)
    arguments.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    arguments.add_argument("--factors", nargs="+", type=float, default=[1 / 3, 1, 3])
    options = arguments.parse_args()
    require(SHARED_DATA)

    table = Table("Optimizer", "Job", "Default rate", *(f"{x:.2g}x" for x in options.factors))
    for optimizer in options.optimizers:
        for job in options.jobs:
            with contextlib.redirect_stderr(io.StringIO()):
                cells = scores(job, optimizer, options.factors)
            table.row(optimizer, job, *cells)


if __name__ == "__main__":
    main()
