"""Whether fine-tuning needs attention dropout: held-out scores with and without it, over seeds."""

import argparse
from statistics import mean, stdev

from benchmarks.common import MODELS, SHARED_DATA, Table, flags, require, run_module, scratch

WNUT = "tag", "f1", "wnut17/wnut17train.conll", "wnut17/emerging.dev.conll"
NLI = "classify", "accuracy", "cad_nli/train.tsv", "cad_nli/dev.tsv"
# name: model, task, metric, the train and eval files, further keys
JOBS = {
    "Banking77": ("minilm", "classify", "accuracy", "banking77/train.csv", None, {}),
    "WNUT-17": ("minilm", *WNUT, {}),
    "CAD NLI": ("minilm", *NLI, {}),
    "XQuAD": (
        *("minilm", "span", "f1", "xquad/xquad.en.json", None),
        {"data.fold": "1/4", "train.epochs": 3, "train.batch_size": 8},
    ),
    "GoEmotions": (
        "tiny",
        "classify",
        "micro_f1",
        "goemotions/train.tsv",
        "goemotions/dev.tsv",
        {},
    ),
    "CAD NLI, 1,500 rows": ("base", *NLI, {"data.limit": 1500, "train.epochs": 3}),
}


def score(name: str, rate: float, seed: int) -> float:
    model, task, metric, train, held_out, keys = JOBS[name]
    keys = keys | {"init_from": MODELS[model], "data.train": SHARED_DATA / train}
    keys |= {"data.eval": held_out and SHARED_DATA / held_out, "train.seed": seed}
    keys |= {"model.attention_probs_dropout_prob": rate}
    with scratch() as folder:
        summary = run_module(
            "bert_jax.train", "--config", f"{task}:plain", "--workdir", folder, *flags(keys)
        )
    return summary["eval"][metric]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    require(SHARED_DATA)

    table = Table("Data", "Model", "Metric", "With 0.1", "Without", "Difference")
    for name in options.jobs:
        kept, dropped = (
            [score(name, rate, seed) for seed in range(options.seeds)] for rate in (0.1, 0)
        )
        differences = [after - before for before, after in zip(kept, dropped, strict=True)]
        cells = (f"{mean(x):.3f} ± {stdev(x):.3f}" for x in (kept, dropped, differences))
        table.row(name, JOBS[name][0], JOBS[name][2], *cells)


if __name__ == "__main__":
    main()
