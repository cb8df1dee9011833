"""The PyTorch lines, for a model's card, that give the scores of a head on texts or pairs."""

from dataclasses import dataclass

from bert_jax.config import Keep, PoolingName
from bert_jax.interop.huggingface import HEAD_FILE
from bert_jax.tasks.cards.pipelines import pipeline_usage, tokenizer_options
from bert_jax.text.tokenizer import Tokenizer

POOLING_LAYER_NOTE = (
    "# The last layer only averages the tokens. Their states are hidden_states[-2]."
)
_POOLING_LINES = {"cls": "states[:, 0]", "mean": "states.mean(1)", "max": "states.amax(1)"}


@dataclass(frozen=True)
class SentenceUsage:
    tokenizer: Tokenizer
    max_length: int
    keep: Keep
    paired: bool
    prompt: str

    def pipeline(self) -> str:
        texts = self._text
        if self.paired:
            texts = f'{{"text": {texts}, "text_pair": "Another."}}'
        options = f"{texts}, top_k=None, {tokenizer_options(self.tokenizer, self.max_length)}"
        return pipeline_usage("text-classification", f"\n    {options}\n")

    def stock_class(self) -> str:
        return f"""import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

{self._inputs()}
logits = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits"""

    def own_head(self, pooling: PoolingName, layers: int) -> str:
        return f"""import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file

# No stock class has this head, so config.json has a classifier dropout that stops them loading.
{self._inputs()}
outputs = AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True)
states = torch.cat(outputs.hidden_states[-{layers}:], -1)
head = load_file(cached_file(folder, "{HEAD_FILE}"))
vectors = {_POOLING_LINES[pooling]}
logits = vectors @ head["classifier.weight"].T + head["classifier.bias"]"""

    @property
    def _text(self) -> str:
        """A prompt's `repr` is one line, so it cannot end the card's code block."""
        return f'{self.prompt!r} + "Some text."' if self.prompt else '"Some text."'

    def _inputs(self) -> str:
        texts = f'{self._text}, "Another."' if self.paired else self._text
        options = tokenizer_options(self.tokenizer, self.max_length)
        lines = f"""tokenizer = AutoTokenizer.from_pretrained(folder)
texts = [{texts}]
inputs = tokenizer(*texts, {options}, return_tensors="pt")"""
        if self.keep != "both":
            return lines
        whole = f"add_special_tokens=False, {tokenizer_options(self.tokenizer)}"
        return f"""{lines}
# Of a long text, the model reads a quarter from the start and the rest from the end.
for number, text in enumerate(texts):
    places = [place for place, owner in enumerate(inputs.sequence_ids()) if owner == number]
    ids = tokenizer(text, {whole})["input_ids"]
    start = len(places) // 4
    kept = ids[:start] + ids[len(ids) - len(places) + start :]
    inputs["input_ids"][0, places] = torch.tensor(kept, dtype=torch.long)"""
