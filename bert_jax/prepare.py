"""Write a config's data as packed TFRecords, which `train` takes as data.train."""

from itertools import islice

from bert_jax import cli
from bert_jax.storage import as_path, require_unused


def main(argv: cli.Arguments = None) -> None:
    arguments = cli.parser("prepare", __doc__)
    arguments.add_argument("--output", type=as_path, metavar="DIR", help="a new folder")
    arguments.add_argument(
        "--show", type=int, default=0, metavar="N", help="print N examples as tokens"
    )
    options, settings = cli.parse_with_config(arguments, argv)
    if not options.output and not options.show:
        arguments.error("give --output, --show or both")
    if options.output:
        require_unused(options.output)

    from bert_jax.architecture import starting_point
    from bert_jax.data.hashes import input_hashes
    from bert_jax.data.shards import describe_dataset, describe_examples
    from bert_jax.key_checks import check_keys
    from bert_jax.preparation import Preparation

    check_keys(settings)
    preparation = Preparation(settings, *starting_point(settings))
    batches = (chunk.rows for chunk in preparation.splits["train"])
    if options.output:
        dataset = preparation.write(options.output, input_hashes(settings.data, {}))
        describe_dataset(dataset)
        shards = dataset.splits["train"]
        batches = (shards.read(number) for number in range(len(shards.sizes)))
    for example in islice(describe_examples(batches, preparation.tokenizer), options.show):
        print(example)


if __name__ == "__main__":
    cli.run(main)
