"""The tokenizer classes of transformers that are reproduced, and what each makes of its files.

All but the generic one take the vocabulary from tokenizer.json, and build the rest themselves.
"""

from pathlib import Path
from typing import Any, Literal, cast

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

from bert_jax.errors import UserError
from bert_jax.system.storage import optional_json
from bert_jax.text import backends
from bert_jax.text.conventions import content_of
from bert_jax.text.tokenizer import CONFIG_FILE

Family = Literal["bert", "albert", "xlm-roberta", "kobert", "generic"]
SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE = "special_tokens_map.json", "added_tokens.json"
_LIKE_BERT = "Bert ConvBert DistilBert Electra LayoutLM MobileBert SqueezeBert"
_FAMILIES: dict[str, Family] = {f"{name}Tokenizer": "bert" for name in _LIKE_BERT.split()}
_FAMILIES |= {
    "AlbertTokenizer": "albert",
    "XLMRobertaTokenizer": "xlm-roberta",
    "KoBertTokenizer": "kobert",
    "PreTrainedTokenizer": "generic",
    "TokenizersBackend": "generic",
}
_TOKEN_OPTIONS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


class TokenizerClass:
    """The class that transformers would load from a folder, with its arguments in `config`."""

    def __init__(self, folder: Path) -> None:
        self._folder, model = folder, optional_json(folder / "config.json")
        config = optional_json(folder / CONFIG_FILE)
        self.is_configured = bool(config)
        if "added_tokens_decoder" not in config:
            config |= optional_json(folder / SPECIAL_TOKENS_FILE)
        self.name = config.get("tokenizer_class") or model.get("tokenizer_class")
        self.family = self._family(model.get("model_type"))
        self.own_code = config.get("auto_map")
        # Since version 5, only BERT's class gives segment ids unasked. A model from before that
        # was trained with them.
        version = int((model.get("transformers_version") or "0").partition(".")[0])
        is_recent = "backend" in config or version >= 5
        lacks_segments = is_recent and self.family in ("albert", "generic")
        if lacks_segments or self.family == "xlm-roberta" or "DistilBert" in str(self.name):
            config.setdefault("model_input_names", ["input_ids", "attention_mask"])
        self.config: dict[str, Any] = config

    def _family(self, model_type: str | None) -> Family:
        if not self.name:
            if model_type == "albert":
                return "albert"
            return "bert" if model_type == "bert" or self.is_configured else "generic"
        if family := _FAMILIES.get(self.name.removesuffix("Fast")):
            return family
        raise UserError(
            f"Its class is {self.name}, which bert-jax does not reproduce. Use a model with "
            "BertTokenizer, AlbertTokenizer, XLMRobertaTokenizer or PreTrainedTokenizerFast."
        )

    def require_stock(self, file: Path) -> None:
        """For any files but KoBERT's, whose code is reproduced."""
        if self.own_code or self.family == "kobert":
            raise UserError(
                f"It is defined by code of its own ({self.own_code or self.name}), which bert-jax "
                "never runs. Use a model with a stock tokenizer."
            )
        if self.family == "xlm-roberta" and file.suffix != ".json":
            raise UserError(
                f"{self.name} is read only from tokenizer.json. Load it in transformers, and call "
                "`save_pretrained`."
            )
        if self.family in ("albert", "xlm-roberta") and not self.config.get("add_prefix_space", 1):
            raise UserError(f"{CONFIG_FILE} has add_prefix_space=false, which is not supported.")

    def bert_normalizer(self, lowercase: bool) -> normalizers.Normalizer:
        return normalizers.BertNormalizer(
            handle_chinese_chars=self.config.get("tokenize_chinese_chars", True),
            strip_accents=self.config.get("strip_accents"),
            lowercase=lowercase,
        )

    def rebuild_wordpiece(self, backend: tokenizers.Tokenizer, lowercase: bool) -> None:
        backend.model.continuing_subword_prefix = "##"
        backend.model.max_input_chars_per_word = 100
        backend.normalizer = self.bert_normalizer(lowercase)
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece()
        backend.post_processor = None  # It then gets BERT's.

    def rebuild_unigram(self, backend: tokenizers.Tokenizer) -> None:
        steps: list[normalizers.Normalizer] = []
        if self.family == "albert":
            steps = backends.albert_steps(self.config.get("keep_accents", False))
            steps += [normalizers.Lowercase()] if self.config.get("do_lower_case", True) else []
            backend.post_processor = None
        else:
            backend.post_processor = processors.TemplateProcessing(
                single="<s> $A </s>",
                pair="<s> $A </s> </s> $B </s>",
                special_tokens=[(token, backend.token_to_id(token)) for token in ("<s>", "</s>")],
            )
        own = backend.normalizer
        own_steps = cast(Any, own) if isinstance(own, normalizers.Sequence) else [own]
        steps += [step for step in own_steps if isinstance(step, normalizers.Precompiled)]
        backend.normalizer = normalizers.Sequence(steps)
        backend.pre_tokenizer = backends.sentencepiece_words()

    def add_tokens(self, backend: tokenizers.Tokenizer) -> None:
        """Those that transformers keeps outside the vocabulary, or is told to keep whole."""
        special = self._special_tokens()
        added = self.config.get("added_tokens_decoder")
        if added is None:
            listed = optional_json(self._folder / ADDED_TOKENS_FILE)
            added = {i: {"content": text, "special": text in special} for text, i in listed.items()}
        tokens = [added[i] for i in sorted(added, key=int)]
        tokens += [{"content": text, "special": True} for text in special]
        known = {token.content for token in backend.get_added_tokens_decoder().values()}
        new: dict[str, tokenizers.AddedToken] = {}
        for token in tokens:
            options = {key: token[key] for key in _TOKEN_OPTIONS if key in token}
            new.setdefault(token["content"], tokenizers.AddedToken(**options))
        backend.add_tokens([token for text, token in new.items() if text not in known])

    def _special_tokens(self) -> list[str]:
        config = self.config
        named = [config[key] for key in config if key.endswith("_token")]
        more = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
        tokens = map(content_of, [*named, *(more.values() if isinstance(more, dict) else more)])
        return [token for token in tokens if isinstance(token, str)]
