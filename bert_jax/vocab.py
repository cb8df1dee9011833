"""Learn a vocabulary from text."""

import typing

from bert_jax.cli import command, flags
from bert_jax.config import Count, VocabKind, VocabSettings, convert
from bert_jax.system.console import say
from bert_jax.system.storage import as_path
from bert_jax.system.writing import require_unused, whole_folder


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("vocab", __doc__)
    arguments.add_argument("sources", nargs="+", metavar="TEXT", help="files, folders or globs")
    arguments.add_argument(
        "--output", required=True, type=as_path, metavar="DIR", help="a new folder"
    )
    arguments.add_argument(
        "--size", type=int, default=VocabSettings.size, help="%(default)s pieces"
    )
    arguments.add_argument(
        "--kind",
        choices=typing.get_args(VocabKind),
        default=VocabSettings.kind,
        help="default: %(default)s",
    )
    arguments.add_argument(
        "--min_count",
        type=int,
        default=VocabSettings.min_count,
        help="of a whole word (%(default)s)",
    )
    arguments.add_argument("--lowercase", action="store_true", help="keeps accents and Hangul")
    arguments.add_argument("--seed", type=int, default=0, help="for the sample of a large corpus")
    flags.add_data_flags(arguments, "text", *flags.FORMAT_FLAGS, "layout")
    options = arguments.parse_args(argv)
    for name in ("size", "min_count"):
        convert(f"--{name}", getattr(options, name), Count)
    require_unused(options.output)

    from bert_jax.readers.corpus import corpus_of
    from bert_jax.rows.sampling import lines_of, vocabulary_sample
    from bert_jax.text.learn import learn_tokenizer, learn_words

    data = flags.data_settings(options)
    corpora = [corpus_of(source, data) for source in options.sources]
    for description in dict.fromkeys(corpus.describe() for corpus in corpora):
        say(f"Corpus: {description}")
    documents = (document for corpus in corpora for document in corpus.documents())
    if options.kind == "word":
        tokenizer = learn_words(documents, options.size, options.min_count, options.lowercase)
    else:
        lines = lines_of(vocabulary_sample(documents, options.seed))
        tokenizer = learn_tokenizer(lines, options.size, options.kind, options.lowercase)
    with whole_folder(options.output) as folder:
        tokenizer.save(folder)
    print(f"{options.output}: {tokenizer.describe()}")


if __name__ == "__main__":
    command.run(main)
