"""Write a config's data as packed TFRecords, which `train` takes as data.train."""

from itertools import islice

from bert_jax.cli import command, flags
from bert_jax.system.storage import as_path
from bert_jax.system.writing import require_unused


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("prepare", __doc__)
    arguments.add_argument("--output", type=as_path, metavar="DIR", help="a new folder")
    arguments.add_argument(
        "--show", type=int, default=0, metavar="N", help="print N examples as tokens"
    )
    options, settings = flags.parse_with_config(arguments, argv)
    if not options.output and not options.show:
        arguments.error("give --output, --show or both")
    if options.output:
        require_unused(options.output)

    from bert_jax.fitting.architecture import starting_point
    from bert_jax.fitting.dataset import Preparation
    from bert_jax.fitting.key_checks import check_keys, check_vocabulary_size
    from bert_jax.rows.hashes import input_hashes
    from bert_jax.rows.shards import describe_dataset, describe_examples

    check_keys(settings)
    settings = settings.updated({"train.trial": False})  # Records keep their splits apart.
    architecture, pretrained = starting_point(settings)
    check_vocabulary_size(settings, pretrained)
    preparation = Preparation(settings, architecture, pretrained)
    batches = (chunk.rows for chunk in preparation.splits["train"])
    if options.output:
        dataset = preparation.write(options.output, input_hashes(settings.data, {})).dataset
        describe_dataset(dataset)
        shards = dataset.splits["train"]
        batches = (shards.read(number) for number in range(len(shards.sizes)))
    for example in islice(describe_examples(batches, preparation.tokenizer), options.show):
        print(example)


if __name__ == "__main__":
    command.run(main)
