"""Fine-tuning through `fit` moves every weight as transformers does under plain SGD."""

import json

import numpy as np
import pytest
import torch
import transformers

import bert_jax

RATES = (0.1, 0.05)  # The schedule of a two-step run without warm-up.
DECAY = 0.1
TABLE = "bert.embeddings.word_embeddings.weight"


@pytest.fixture(scope="module")
def texts(documents):
    """Of unequal lengths, so that rows hold several texts and some padding."""
    words = ([word for word in document.split() if word.isalpha()] for document in documents)
    return [" ".join(next(words)[:count]) for count in (3, 9, 4, 7, 5, 8)]


@pytest.fixture(scope="module")
def stock(stock_model):
    """A model, its folder, and transformers' tokenizer for it."""

    def make(head, **keys):
        model, folder = stock_model(f"BertFor{head}", num_hidden_layers=2, **keys)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

        def encode(*texts, **options):
            return tokenizer(*texts, return_tensors="pt", return_token_type_ids=True, **options)

        return model, folder, encode

    return make


def named(*labels):
    return {"id2label": dict(enumerate(labels))}


def fit(task, start, rows, folder):
    """Two steps, each on all rows. Returns the saved model's folder."""
    config = bert_jax.preset(f"{task}:plain")
    config.init_from = start
    for split in ("train", "eval"):  # Without data.eval, some rows would be held out.
        config.data[split] = path = folder / f"{split}.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    config.train.update(steps=2, optimizer="sgd", learning_rate=RATES[0], weight_decay=DECAY)
    config.train.update(warmup=0, clip_norm=0, dropout=False, precision="float32")
    bert_jax.fit(config, folder / "run")
    return folder / "run" / "model"


def descend(model, examples, weights=None):
    """The same steps in PyTorch. Examples go one by one, so that no padding enters a loss."""
    shares = np.ones(len(examples)) if weights is None else np.array(weights)
    table = model.get_parameter(TABLE)
    used = torch.cat([example["input_ids"][0] for example in examples]).unique()
    assert len(used) < 512 < used.max(), "These rows must move in a table narrowed to 512."
    unused = np.setdiff1d(range(len(table)), used)
    untouched = table.data[unused]

    matrices, vectors = ([x for x in model.parameters() if x.ndim == ndim] for ndim in (2, 1))
    optimizer = torch.optim.SGD([{"params": matrices, "weight_decay": DECAY}, {"params": vectors}])
    for rate in RATES:
        optimizer.zero_grad()
        for example, share in zip(examples, shares / shares.sum(), strict=True):
            (share * model(**example).loss).backward()
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
    table.data[unused] = untouched  # Narrowing spares them the decay.


def assert_same_weights(folder, expected):
    found = type(expected).from_pretrained(folder).state_dict()
    torch.testing.assert_close(found, expected.state_dict(), atol=1e-5, rtol=0)


def test_classify_takes_the_steps_of_transformers(stock, texts, tmp_path):
    names, labels = ("bad", "fair", "good"), (0, 1, 2, 2, 0, 2)
    model, start, encode = stock("SequenceClassification", **named(*names))
    rows, examples = [], []
    for text, label in zip(texts, labels, strict=True):
        rows.append({"text": text, "label": names[label]})
        examples.append({**encode(text), "labels": torch.tensor([label])})
    descend(model, examples)
    assert_same_weights(fit("classify", start, rows, tmp_path), model)


def test_regress_takes_the_steps_of_transformers_on_standard_scores(stock, texts, tmp_path):
    values = np.array([0.5, 4.5, 1.25, 3.0, 2.5, 0.25])
    centre, spread = values.mean(), values.std()
    model, start, encode = stock("SequenceClassification", num_labels=1)
    rows, examples = [], []
    for text, value in zip(texts, values, strict=True):
        rows.append({"text": text, "label": value})
        examples.append({**encode(text), "labels": torch.tensor([value - centre]).float() / spread})
    weight, bias = model.classifier.weight.data, model.classifier.bias.data
    weight.div_(spread)
    bias.sub_(centre).div_(spread)
    descend(model, examples)
    weight.mul_(spread)
    bias.mul_(spread).add_(centre)
    assert_same_weights(fit("regress", start, rows, tmp_path), model)


def test_tag_takes_the_steps_of_transformers_on_first_tokens(stock, texts, tmp_path):
    names = ("B-X", "I-X", "O")
    model, start, encode = stock("TokenClassification", **named(*names))
    rows, examples = [], []
    for words in map(str.split, texts):
        tags = [len(word) % 3 for word in words]
        rows.append({"tokens": words, "tags": [names[tag] for tag in tags]})
        encoded = encode(words, is_split_into_words=True)
        labels = torch.full_like(encoded["input_ids"], -100)
        for word, tag in enumerate(tags):
            labels[0, encoded.word_to_tokens(word).start] = tag
        examples.append({**encoded, "labels": labels})
    descend(model, examples, weights=[len(row["tags"]) for row in rows])
    assert_same_weights(fit("tag", start, rows, tmp_path), model)


def test_span_takes_the_steps_of_transformers(stock, texts, tmp_path):
    model, start, encode = stock("QuestionAnswering")
    rows, examples = [], []
    for question, context in zip(texts[::2], texts[1::2], strict=True):
        encoded, answer = encode(question, context), " ".join(context.split()[2:4])
        first = context.index(answer)
        answers = {"text": [answer], "answer_start": [first]}
        places = [encoded.char_to_token(0, at, 1) for at in (first, first + len(answer) - 1)]
        if not rows:  # A question without an answer points at [CLS].
            answers, places = {"text": [], "answer_start": []}, [0, 0]
        rows.append({"question": question, "context": context, "answers": answers})
        starts, ends = torch.tensor(places)[:, None]
        examples.append({**encoded, "start_positions": starts, "end_positions": ends})
    descend(model, examples)
    assert_same_weights(fit("span", start, rows, tmp_path), model)
