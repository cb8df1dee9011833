"""Each task as a user of `Trainer` would write it, for the rows of benchmarks/jobs.py."""

import numpy as np
import transformers
from sklearn.metrics import accuracy_score, f1_score

_LENGTH, _SPAN_LENGTH, _ANSWER_TOKENS = 128, 384, 30


class Sentences:
    """One class, several labels or a number, for a text or a pair."""

    model = transformers.AutoModelForSequenceClassification
    collator = transformers.DataCollatorWithPadding

    def __init__(self, tokenizer, rows: list[dict]) -> None:
        self.tokenizer, self.kind = tokenizer, type(rows[0]["label"])
        labels = (x for row in rows for x in np.atleast_1d(row["label"]).tolist())
        self.labels = ["value"] if self.kind is float else sorted(set(labels))
        self.options = {"num_labels": len(self.labels)}

    def encode(self, rows: list[dict]) -> list[dict]:
        texts = [[row[key] for row in rows] for key in ("text", "text_pair") if key in rows[0]]
        encoded = self.tokenizer(*texts, truncation=True, max_length=_LENGTH)
        return _examples(encoded, labels=[self._target(row["label"]) for row in rows])

    def _target(self, label):
        if self.kind is list:
            return [float(name in label) for name in self.labels]
        return label if self.kind is float else self.labels.index(label)

    def scores(self, result) -> dict:
        logits, targets = result.predictions, result.label_ids
        if self.kind is float:
            from scipy.stats import spearmanr

            return {"spearman": spearmanr(logits.ravel(), targets).statistic}
        if self.kind is list:
            return {"micro_f1": f1_score(targets, logits > 0, average="micro")}
        return {"accuracy": accuracy_score(targets, logits.argmax(1))}


class Tokens:
    model = transformers.AutoModelForTokenClassification
    collator = transformers.DataCollatorForTokenClassification

    def __init__(self, tokenizer, rows: list[dict]) -> None:
        self.tokenizer = tokenizer
        self.labels = sorted({tag for row in rows for tag in row["tags"]})
        self.options = {"num_labels": len(self.labels)}

    def encode(self, rows: list[dict]) -> list[dict]:
        words = [row["tokens"] for row in rows]
        encoded = self.tokenizer(words, is_split_into_words=True, truncation=True)
        labels = [[-100] * len(ids) for ids in encoded["input_ids"]]
        for number, row in enumerate(rows):
            for word, tag in enumerate(row["tags"]):
                if span := encoded.word_to_tokens(number, word):
                    labels[number][span.start] = self.labels.index(tag)
        return _examples(encoded, labels=labels)

    def scores(self, result) -> dict:
        from seqeval.metrics import f1_score

        logits, targets = result.predictions, result.label_ids
        true, guessed = (
            [
                [self.labels[tag] for tag in row[wanted >= 0]]
                for row, wanted in zip(side, targets, strict=True)
            ]
            for side in (targets, logits.argmax(-1))
        )
        return {"f1": f1_score(true, guessed)}


class Spans:
    """A question has one window, from the start of its context."""

    model = transformers.AutoModelForQuestionAnswering
    collator = transformers.DataCollatorWithPadding

    def __init__(self, tokenizer, rows: list[dict]) -> None:
        self.tokenizer, self.options, self._by_ids = tokenizer, {}, {}

    def encode(self, rows: list[dict]) -> list[dict]:
        texts = ([row[key] for row in rows] for key in ("question", "context"))
        encoded = self.tokenizer(*texts, truncation="only_second", max_length=_SPAN_LENGTH)
        starts, ends = [], []
        for number, row in enumerate(rows):
            first, text = row["answers"]["answer_start"][0], row["answers"]["text"][0]
            places = [encoded.char_to_token(number, at, 1) for at in (first, first + len(text) - 1)]
            start, end = (0, 0) if None in places else places
            starts.append(start)
            ends.append(end)
            self._by_ids[tuple(encoded[number].ids)] = row, encoded[number]
        return _examples(encoded, start_positions=starts, end_positions=ends)

    def scores(self, result) -> dict:
        from transformers.data.metrics.squad_metrics import compute_f1

        scores = []
        for ids, starts, ends in zip(result.inputs, *result.predictions, strict=True):
            is_real = (ids >= 0) & (ids != self.tokenizer.pad_token_id)
            row, encoding = self._by_ids[tuple(ids[is_real].tolist())]  # Trainer sorts them.
            context = np.flatnonzero(np.array(encoding.sequence_ids) == 1)
            sums = starts[context, None] + ends[context]
            sums[np.tril(np.triu(np.ones_like(sums)), _ANSWER_TOKENS - 1) == 0] = -np.inf
            first, last = context[list(np.unravel_index(sums.argmax(), sums.shape))]
            answer = row["context"][encoding.offsets[first][0] : encoding.offsets[last][1]]
            scores.append(compute_f1(row["answers"]["text"][0], answer))
        return {"f1": np.mean(scores)}


def task_for(tokenizer, rows: list[dict]) -> Sentences | Tokens | Spans:
    kind = Tokens if "tags" in rows[0] else Spans if "answers" in rows[0] else Sentences
    return kind(tokenizer, rows)


def _examples(encoded, **targets: list) -> list[dict]:
    columns = {**encoded, **targets}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
