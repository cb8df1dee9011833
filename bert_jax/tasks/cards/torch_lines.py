"""The PyTorch lines that give the predictions of a head on tokens, for its card."""

from collections.abc import Collection

from bert_jax.config import Keep
from bert_jax.system.storage import to_json
from bert_jax.tasks.cards.pipelines import tokenizer_options
from bert_jax.text.characters import marks
from bert_jax.text.spaces import SpaceRules
from bert_jax.text.tokenizer import Tokenizer

_KEPT_TOKENS = {
    "tail": "ids[len(ids) - size :]",
    "both": "ids[: size // 4] + ids[len(ids) - size + size // 4 :]",
}
_SPACING_LINES = r"""
# Text that touches a mask continues its word, as it did in training.
from tokenizers import Regex, normalizers, pre_tokenizers

backend = tokenizer.backend_tokenizer
steps = [backend.normalizer, normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip(left=False)]
backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")"""


def filling(tokenizer: Tokenizer, room: int, top_k: int) -> str:
    spacing = _SPACING_LINES if tokenizer.keeps_spaces else ""
    sample = to_json(f"This is {tokenizer.mask_token} .")
    return f"""import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForMaskedLM.from_pretrained(folder){spacing}
ids = tokenizer({sample}, add_special_tokens=False)["input_ids"]
result = []  # for each mask, from as much of the text around it as fits
for place in (place for place, token in enumerate(ids) if token == tokenizer.mask_token_id):
    start = max(min(place - {room // 2}, len(ids) - {room}), 0)
    window = [tokenizer.cls_token_id, *ids[start : start + {room}], tokenizer.sep_token_id]
    chances = model(torch.tensor([window])).logits[0, place - start + 1].softmax(-1)
    scores, tokens = chances[: len(tokenizer)].topk({top_k})
    result.append(dict(zip(tokenizer.convert_ids_to_tokens(tokens.tolist()), scores.tolist())))"""


def word_tagging(tokenizer: Tokenizer, room: int, shared: int) -> str:
    return f"""from tokenizers import Regex, pre_tokenizers
{_opening("TokenClassification", tokenizer)}

text = "Some text."
han = pre_tokenizers.Split(Regex(r"\\p{{Han}}"), "isolated")
splitter = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), han])
words = [word for word, _ in splitter.pre_tokenize_str(text)]
ids, firsts = [], []
for word in words:
    firsts.append(len(ids))
    ids += tokenizer.encode(word, add_special_tokens=False) or [tokenizer.unk_token_id]
{_windows(room, shared)}
tags = [tags[first] for first in firsts]  # A word has the tag of its first token.
result = list(zip(words, tags))"""


def character_tagging(tokenizer: Tokenizer, room: int, shared: int) -> str:
    return f"""{_character_opening(tokenizer)}

text = "Some text."
ids = [character_id(c, n == 0) for word in text.split() for n, c in enumerate(word)]
{_windows(room, shared)}"""


def spacing(tokenizer: Tokenizer, room: int, shared: int, rules: SpaceRules) -> str:
    return f"""import regex
{_character_opening(tokenizer)}

text = "Sometextwithoutspaces."  # one line
characters = list(regex.finditer(r"\\X", text.replace(" ", "")))
ids = [character_id(character[0], False) for character in characters]
{_windows(room, shared)}

unbreakable = {list(rules.unbreakable)!r}
needed = {list(rules.needed)!r}
inside = {{
    place
    for pattern in unbreakable
    for match in regex.finditer(pattern, text)
    for place in range(match.start() + 1, match.end())
}}
kept = {{match.end() for pattern in needed for match in regex.finditer(pattern, text) if match[1]}}
places, spaced = [place for place, c in enumerate(text) if c != " "], ""
for character, tag in zip(characters, tags):
    place = places[character.start()]
    if spaced and (place in kept or (tag == "B" and place not in inside)):
        spaced += " "
    spaced += character[0]"""


def answering(
    tokenizer: Tokenizer,
    max_length: int,
    question_tokens: int,
    answer_tokens: int,
    overlap: float,
    abstains: bool,
) -> str:
    lines = f"""{_opening("QuestionAnswering", tokenizer)}

question, context = "Who asks?", "A reader asks."
asked = tokenizer.encode(question, add_special_tokens=False, verbose=False)[:{question_tokens}]
asked = [tokenizer.cls_token_id, *asked, tokenizer.sep_token_id]
encoded = tokenizer(context, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
ids, offsets = encoded["input_ids"], encoded["offset_mapping"]
room = {max_length - 1} - len(asked)
shared = int(room * {overlap})
spans, silences = [], []
for start in range(0, max(1, len(ids) - shared), room - shared):  # overlapping windows
    window = [*ids[start : start + room], tokenizer.sep_token_id]
    segments = torch.tensor([[0] * len(asked) + [1] * len(window)])
    outputs = model(torch.tensor([asked + window]), token_type_ids=segments)
    sums = outputs.start_logits[0, :, None] + outputs.end_logits[0]
    silences.append(float(sums[0, 0]))
    sums = sums[len(asked) : -1, len(asked) : -1]
    sums[torch.ones_like(sums).triu().tril({answer_tokens - 1}) == 0] = -torch.inf
    first, last = divmod(int(sums.argmax()), len(sums))
    spans.append((float(sums.max()), offsets[start + first][0], offsets[start + last][1]))
logit, start, end = max(spans)
answer = context[start:end].lstrip()"""
    return lines + ' if logit >= min(silences) else ""' if abstains else lines


def generating(
    tokenizer: Tokenizer,
    paired: bool,
    max_length: int,
    keep: Keep,
    steps: int,
    beams: int,
    joints: Collection[str],
) -> str:
    texts = '"Some text.", "Another."' if paired else '"Some text."'
    banned = [token for token in tokenizer.special_ids if token != tokenizer.sep_id]
    return f"""{_opening("MaskedLM", tokenizer)}
end = tokenizer.sep_token_id

texts = [{texts}]
{_source(max_length, keep)}

def next_tokens(target):
    turns = torch.tensor([0] * len(source) + list(range(1, len(target) + 1)))
    logits = model(
        torch.tensor([source + target]),
        attention_mask=-1e30 * (turns > turns[:, None])[None, None],
        token_type_ids=(turns > 0).long()[None],
        position_ids=torch.where(turns > 0, turns, torch.arange(len(turns)))[None],
    ).logits[0, -1, : len(tokenizer)]
    logits[{banned}] = -torch.inf  # special tokens
    gains, tokens = logits.log_softmax(0).topk(width)
    return zip(gains.tolist(), tokens.tolist())

width, beams = {beams}, [(0.0, [])]  # A width of 1 is greedy search.
for _ in range({steps}):
    grown = [(total, target) for total, target in beams if end in target]
    for total, target in beams:
        if end not in target:
            grown += [(total + gain, [*target, token]) for gain, token in next_tokens(target)]
    beams = sorted(grown, key=lambda beam: -beam[0] / len(beam[1]))[:width]
target = [token for token in beams[0][1] if token != end]
{_joining(tokenizer, joints)}"""


def _opening(task: str, tokenizer: Tokenizer) -> str:
    return f"""import torch
from transformers import AutoModelFor{task}, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder, {tokenizer_options(tokenizer)})
model = AutoModelFor{task}.from_pretrained(folder).requires_grad_(False)"""


def _character_opening(tokenizer: Tokenizer) -> str:
    return f"""import unicodedata
{_opening("TokenClassification", tokenizer)}
vocab, normalizer = tokenizer.get_vocab(), tokenizer.backend_tokenizer.normalizer

def character_id(character, starts_word):
    letter = unicodedata.normalize("NFC", character)[0]
    piece = (normalizer.normalize_str(letter) if normalizer else letter).strip()[:1]
    forms = [mark + piece for mark in {marks(tokenizer)}[:: -1 if starts_word else 1]]
    known = [vocab[form] for form in forms if piece and form in vocab]
    return known[0] if known else tokenizer.unk_token_id"""


def _windows(room: int, shared: int) -> str:
    return f"""tags = []
for start in range(0, max(1, len(ids) - {shared}), {room - shared}):  # overlapping windows
    window = [tokenizer.cls_token_id, *ids[start : start + {room}], tokenizer.sep_token_id]
    best = model(torch.tensor([window])).logits[0, 1:-1].argmax(-1).tolist()
    skip = {shared // 2} if start else 0
    tags[start + skip :] = [model.config.id2label[tag] for tag in best[skip:]]"""


def _source(max_length: int, keep: Keep) -> str:
    encoded = f"tokenizer(*texts, truncation=True, max_length={max_length})"
    if keep == "head":
        return f'source = {encoded}["input_ids"]'
    return f"""owners = {encoded}.sequence_ids()
source = [tokenizer.cls_token_id]
for number, part in enumerate(texts):
    ids = tokenizer.encode(part, add_special_tokens=False, verbose=False)
    size = owners.count(number)
    source += {_KEPT_TOKENS[keep]} + [end]"""


def _joining(tokenizer: Tokenizer, joints: Collection[str]) -> str:
    if tokenizer.keeps_spaces:
        return 'text = " ".join(tokenizer.backend_tokenizer.decode(target).split())'
    return f"""
joints = {list(joints)!r}  # neighbours with no space between them
words = " ".join(tokenizer.convert_ids_to_tokens(target)).replace(" ##", "").removeprefix("##")
text, before, quoting = "", "", False
for word in words.split():
    quoting ^= word == '"'
    kind = "0" if word.isdecimal() else "a" if len(word) > 1 or word.isalnum() else word
    if len(word) == 1 and "\\u3400" <= word <= "\\u9fff":
        kind = "漢"
    elif word == '"' and quoting:
        kind = "“"
    text += word if not text or before + kind in joints else " " + word
    before = kind"""
