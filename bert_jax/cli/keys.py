"""What each config key means, for `--help` and for the reference in docs/config.md.

After a change here or to a default, run `python -m scripts.write_key_reference`.
"""

import dataclasses
import textwrap
from typing import NamedTuple

from bert_jax.config import Settings
from bert_jax.model.config import ModelConfig


class Key(NamedTuple):
    meaning: str
    default: str = "{}"  # {} stands for the default of the key's field
    see: str = ""  # a page under docs/


_FOUND = "found from the file"
_BY_TASK = "chosen by the task"
_BY_SIZE = "set by the size, else {}"

GROUPS = {
    "Task and starting point": {
        "task": Key(
            "What to train: `pretrain`, `classify`, `regress`, `tag`, `span`, `spacing`, "
            "`generate` or `word2vec`.",
            "the preset's own",
        ),
        "init_from": Key(
            "A model to start from: a workdir, a folder or a hub name. It brings its architecture "
            "and its tokenizer.",
            see="models.md#what-a-model-can-be",
        ),
        "init_vectors": Key(
            "Word2Vec vectors to start a new encoder from. They bring their tokenizer.",
            see="word2vec.md#starting-an-encoder",
        ),
        "model_config": Key("A `bert_config.json` that gives the `model.*` keys."),
    },
    "Vocabulary": {
        "tokenizer": Key(
            "An existing tokenizer: a folder, a `vocab.txt`, a SentencePiece model or a hub name.",
            "learned from `data.train`",
            "tokenizers.md#loading",
        ),
        "vocab.size": Key(
            "The most tokens that a learned vocabulary may have.",
            "{} for `pretrain` and `spacing`; 8000 for `classify`, `regress`, `tag`, `span` and "
            "`generate`; 3000000 for `word2vec`",
        ),
        "vocab.kind": Key(
            "How the vocabulary is learned: `bpe`, `unigram`, `wordpiece`, `char` or `word`.",
            "{}; `char` for `spacing`; `word` for `word2vec`",
            "tokenizers.md#learning-a-vocabulary",
        ),
        "vocab.min_count": Key(
            "How often a word must occur to enter a vocabulary of whole words, or a token to get "
            "a Word2Vec vector."
        ),
        "data.lowercase": Key(
            "Whether the tokenizer lower-cases the text.",
            "`false`, or what a given tokenizer does",
        ),
    },
    "Data sources": {
        "data.train": Key(
            "The data to train on: a file, a folder, a quoted glob, a comma list of these, "
            "prepared records or `tfds:NAME/SPLIT`.",
            "none, so you must give it",
            "data.md",
        ),
        "data.eval": Key(
            "Held-out data, which is scored during training and chooses the best step.",
            "a part of `data.train`",
        ),
        "data.test": Key("Data that is scored once, with the saved model."),
        "data.noisy": Key(
            "For `spacing`: more training text, whose spaces are unreliable.", see="spacing.md"
        ),
        "data.fold": Key(
            "For cross-validation on labelled data: `2/5` holds out the second of five folds."
        ),
        "data.limit": Key(
            "Use only a seeded random sample of this many documents or rows from each split."
        ),
    },
    "Reading files": {
        "data.text": Key("The column of text, by name or by number from 0.", _FOUND),
        "data.text_pair": Key("The column of second texts or contexts, or `none`.", _FOUND),
        "data.label": Key("The column of labels, or a comma list of such columns.", _FOUND),
        "data.label_names": Key(
            "What the labels 0, 1, ... stand for: a comma list, or a file with one name a line.",
            see="fine-tuning.md#labels",
        ),
        "data.multi_label": Key("Whether a text can have several labels at once.", _FOUND),
        "data.no_label": Key(
            "The cells that mark a row as unlabelled, such as `-1` or `blank,-`, or `none`.",
            _FOUND,
            "fine-tuning.md#rows-without-a-label",
        ),
        "data.encoding": Key("The encoding of a text file, such as `cp1252`.", _FOUND),
        "data.separator": Key(
            "What separates a table's cells: one character, `tab`, or `none` for plain text.",
            _FOUND,
        ),
        "data.header": Key("The number of the line that names the columns, or `none`.", _FOUND),
        "data.sheet": Key("The sheet of an xlsx workbook.", _FOUND),
        "data.decimal": Key("The decimal mark of numeric targets: `.` or `,`.", _FOUND),
        "data.layout": Key(
            "What separates documents in plain text: `line`, `blank`, `heading`, `doc` or `file`.",
            _FOUND,
            "data.md#plain-text",
        ),
    },
    "Examples": {
        "data.max_length": Key("The most tokens in one example.", _BY_TASK),
        "data.keep": Key(
            "Which part of a longer text is kept: its `head`, its `tail`, or `both` ends.",
            see="fine-tuning.md#the-run",
        ),
        "data.mask_rate": Key(
            "The share of the tokens that training hides and predicts.",
            "0.15 for `pretrain`; 0.1 for `spacing` from scratch",
        ),
        "data.whole_word": Key("Whether pretraining masks all the tokens of a word together."),
        "data.sentence_task": Key(
            "Pretraining's second task: next-sentence prediction (`nsp`), sentence-order "
            "prediction (`sop`) or `none`.",
            "`nsp`; `sop` for ALBERT",
            "pretraining.md#examples",
        ),
    },
    "Architecture": {
        "model.num_hidden_layers": Key("The number of layers.", _BY_SIZE),
        "model.hidden_size": Key(
            "The width of each token's vector.", _BY_SIZE + "; 100 for `word2vec`"
        ),
        "model.num_attention_heads": Key("The attention heads in each layer.", _BY_SIZE),
        "model.intermediate_size": Key("The width of the feed-forward layers.", _BY_SIZE),
        "model.hidden_act": Key(
            "The activation: `gelu`, `gelu_new`, `gelu_pytorch_tanh` or `relu`."
        ),
        "model.hidden_dropout_prob": Key("The rate of dropout on the hidden states."),
        "model.attention_probs_dropout_prob": Key(
            "The rate of dropout on the attention weights.", "{}; 0 for `pretrain` and `spacing`"
        ),
        "model.vocab_size": Key(
            "The number of token embeddings, which may exceed the number of tokens.",
            "the tokenizer's size",
        ),
        "model.max_position_embeddings": Key(
            "The longest input that the model can ever take.",
            "{}, or `data.max_length` if that is more",
        ),
        "model.type_vocab_size": Key("The number of segment ids."),
        "model.initializer_range": Key("The standard deviation of the random initial weights."),
        "model.layer_norm_eps": Key("The constant that layer norms add to the variance."),
        "model.model_type": Key("`bert`, or `albert`, whose layers share their weights."),
        "model.embedding_size": Key("For ALBERT: the width of its narrower embeddings."),
    },
    "Heads": {
        "head.pooling": Key(
            "How `classify` and `regress` make one vector of a text: `cls`, `mean` or `max`.",
            "a mean that transformers can compute, in the quick recipe; else `cls`",
            "fine-tuning.md#heads",
        ),
        "head.layers": Key("How many of the last layers are pooled and concatenated."),
        "head.dropout": Key(
            "The rate of dropout before the head.", "`model.hidden_dropout_prob`; 0.1 for ALBERT"
        ),
        "head.beams": Key(
            "The beams with which `generate` searches. One beam is greedy search.",
            see="generation.md",
        ),
    },
    "Word vectors": {
        "vectors.method": Key("`skipgram` or `cbow`.", see="word2vec.md#settings"),
        "vectors.window": Key("The farthest that a word's context reaches on each side."),
        "vectors.negatives": Key("The number of noise words for each prediction."),
        "vectors.subsample": Key(
            "Words that make up more than this share of the text are thinned out. 0 keeps all."
        ),
    },
    "Training": {
        "train.recipe": Key(
            "How `classify`, `regress`, `tag` and `span` fine-tune: `quick` fits the head first "
            "and trains briefly, and `plain` is the recipe of the BERT paper.",
            "`quick` with `init_from`",
            "fine-tuning.md#the-two-recipes",
        ),
        "train.trial": Key(
            "Whether a small held-out part only scores a trial run, so that the saved model can "
            "learn from all rows.",
            "`true` in the quick recipe, unless you set `train.eval_every` or `train.patience`",
            "fine-tuning.md#held-out-data",
        ),
        "train.batch_size": Key(
            "The average number of examples in a step, over all devices.", _BY_TASK
        ),
        "train.steps": Key(
            "The length of the run in steps. Setting it clears `train.epochs`.", _BY_TASK
        ),
        "train.epochs": Key(
            "The length of the run in epochs. Setting it clears `train.steps`.", _BY_TASK
        ),
        "train.optimizer": Key(
            "`adamw`, `adam`, `adabelief`, `adafactor`, `adagrad`, `adamaxw`, `adan`, `amsgrad`, "
            "`lamb`, `lion`, `muon`, `nadamw`, `radam`, `rmsprop`, `sgd` or `yogi`, from optax.",
            "`adamw`; `muon` for `spacing` from scratch",
            "config.md#optimizers",
        ),
        "train.learning_rate": Key(
            "The peak learning rate, from which it falls linearly.",
            "chosen by the task and the optimizer",
        ),
        "train.warmup": Key(
            "How long the learning rate rises: a share of the run if below 1, else a number of "
            "steps.",
            "{}; 0.05 for `pretrain` and `spacing`; 0 for `word2vec`",
        ),
        "train.weight_decay": Key(
            "Decoupled weight decay. Biases and norms do not decay.",
            "0.01; 0.1 for `spacing` from scratch",
        ),
        "train.dropout": Key(
            "Whether training uses the model's dropout.",
            "`true`; `false` when pretraining from scratch for up to 5 epochs, "
            "and in the quick recipe for up to 4",
        ),
        "train.attention_dropout": Key(
            "Whether training also uses the model's attention dropout.",
            "`false`, unless you set its rate",
            "fine-tuning.md#attention-dropout",
        ),
        "train.clip_norm": Key("The largest norm of the gradient. 0 turns clipping off."),
        "train.layer_decay": Key(
            "Each layer's learning rate, as a multiple of that of the layer above it.",
            "1, but lower in the quick recipe",
        ),
        "train.freeze": Key(
            "What does not learn: `none`, the `embeddings`, the whole `encoder`, or this number "
            "of the lowest layers together with the embeddings.",
            "`none`, but the lower layers in the quick recipe",
        ),
        "train.class_weights": Key(
            "The weight of each class in the loss: `balanced`, or a list such as `spam:3,ham:1`."
        ),
        "train.metric": Key("The held-out metric that chooses the best step.", _BY_TASK),
        "train.patience": Key("Stop after this many evaluations without a better score."),
        "train.start": Key(
            "The initial weights of a new model: `counted`, `position_aware` or `random`.",
            "`counted` for `pretrain`, else `position_aware`",
            "pretraining.md#the-start",
        ),
        "train.seed": Key("The seed of the initial weights, the data's order, masks and dropout."),
    },
    "Speed and memory": {
        "train.precision": Key(
            "The type in which matrices are multiplied: `auto`, `bfloat16`, `float8`, or "
            "`float32` for full precision on every device.",
            see="scaling.md#precision-and-attention",
        ),
        "train.attention": Key(
            "The attention kernel: `auto`, `plain`, `hopper`, `cudnn` or `splash`.",
            see="scaling.md#precision-and-attention",
        ),
        "train.accumulation": Key(
            "Split each batch into this many parts, and add up their gradients.",
            "as many as memory needs",
            "scaling.md#memory",
        ),
        "train.remat": Key("Save memory by computing each layer again for its gradient."),
        "mesh.fsdp": Key(
            "The number of devices that share one copy of the weights and the optimizer's state."
        ),
    },
    "Logs and checkpoints": {
        "train.log_every": Key("The steps between two lines of the log."),
        "train.eval_every": Key(
            "The steps between two evaluations.", "chosen from the length of the run"
        ),
        "train.checkpoint_every": Key("The steps between two checkpoints."),
        "train.keep_checkpoints": Key("How many of the latest checkpoints are kept."),
        "train.profile": Key(
            "Record a profiler trace of this many steps.", see="scaling.md#where-the-time-goes"
        ),
    },
}
KEYS = {name: key for group in GROUPS.values() for name, key in group.items()}
_FIELD_DEFAULTS = Settings().flat() | {
    f"model.{field.name}": field.default for field in dataclasses.fields(ModelConfig)
}


def default_text(name: str) -> str:
    """In Markdown. It is empty for a key that is simply unset."""
    value = _FIELD_DEFAULTS[name]
    if isinstance(value, str | bool):
        value = f"`{str(value).lower()}`"
    return KEYS[name].default.format("" if value is None else value)


def plain(markdown: str) -> str:
    return markdown.replace("`", "'")


def help_text() -> str:
    lines = ["Set a key with --config.KEY=VALUE. The value None unsets it."]
    for title, group in GROUPS.items():
        lines += ["", f"{title.lower()}:"]
        for name, key in group.items():
            default = default_text(name)
            text = f"{key.meaning} Default: {default}." if default else key.meaning
            lines += textwrap.wrap(
                plain(text), 100, initial_indent=f"  {name:<23} ", subsequent_indent=" " * 26
            )
    return "\n".join(lines)
