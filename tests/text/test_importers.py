import json
import pickle
import shutil
import subprocess
import sys

import pytest
import transformers
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from transformers import AutoTokenizer, BertTokenizer

from bert_jax.errors import UserError
from bert_jax.text.importers import load_tokenizer

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
KOBERT_MODEL = "kobert/tokenizer_78b3253a26.model"
AWKWARD_LINES = ["It rose 3.0, then 1,000,", "``Café''  ＡＢＣ 漢字\u200b", "word " * 600, ""]


def write_vocabulary(folder, tokens, **config):
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder / "vocab.txt"


def assert_same_ids(tokenizer, reference, lines):
    ours = [encoding.ids for encoding in tokenizer.encode_batch(lines)]
    assert ours == reference(lines, add_special_tokens=False)["input_ids"]
    pair = tokenizer.encode(*lines[:2])
    expected = reference(*lines[:2], return_token_type_ids=True)
    assert (pair.ids, pair.type_ids) == (expected["input_ids"], expected["token_type_ids"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        "albert/albert-base-v2",
        "google/bert_uncased_L-2_H-128_A-2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "dslim/bert-base-NER",
    ],
)
def test_hub_tokenizers_give_the_ids_of_transformers(name, hub_folder, real_lines):
    reference = AutoTokenizer.from_pretrained(hub_folder(name))
    assert_same_ids(load_tokenizer(name), reference, AWKWARD_LINES + real_lines)


def test_albert_loads_from_its_sentencepiece_model_alone(hub_folder, real_lines, tmp_path):
    folder = hub_folder("albert/albert-base-v2")
    for name in ("spiece.model", "config.json"):
        shutil.copy(folder / name, tmp_path)
    reference = AutoTokenizer.from_pretrained(folder)
    assert_same_ids(load_tokenizer(tmp_path), reference, AWKWARD_LINES + real_lines)


def test_multilingual_bert_gives_the_known_ids(hub_folder):
    tokenizer = load_tokenizer(hub_folder("google-bert/bert-base-multilingual-cased"))
    expected = [101, 9638, 119064, 25387, 10892, 59906, 9694, 46874, 9294, 25387, 11925, 119, 102]
    assert tokenizer.encode("이순신은 조선 중기의 무신이다.").ids == expected
    assert tokenizer.describe() == "WordPiece, 119,547 pieces, cased"


def test_kobert_gives_the_known_ids_whatever_its_config_names(shared_data, tmp_path):
    for file in (shared_data / "kobert").iterdir():
        shutil.copy(file, tmp_path)
    config = {"tokenizer_class": "BertTokenizer", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit")
    tokenizer = load_tokenizer(tmp_path)
    expected = [2, 4958, 6855, 2046, 7088, 1050, 7843, 54, 3]
    assert tokenizer.encode("한국어 모델을 공유합니다.").ids == expected
    assert (tokenizer.unk_id, tokenizer.pad_id, tokenizer.vocab_size) == (0, 1, 8002)


def test_a_sentencepiece_model_keeps_its_ids_and_gains_special_tokens(shared_data, real_lines):
    tokenizer = load_tokenizer(shared_data / KOBERT_MODEL)
    assert (tokenizer.pad_id, tokenizer.cls_id, tokenizer.sep_id) == (8000, 8001, 8002)
    assert (tokenizer.unk_id, tokenizer.mask_id) == (0, 8003)
    expected = SentencePieceProcessor(str(shared_data / KOBERT_MODEL)).encode(real_lines)
    for encoding, ids in zip(tokenizer.encode_batch(real_lines), expected, strict=True):
        assert sorted(encoding.ids) == sorted(ids)  # Rounding orders splits of equal score.


def train_sentencepiece(folder, lines, **options):
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=folder / "own",
        vocab_size=1500,
        minloglevel=2,
        **options,
    )
    return folder / "own.model"


def test_byte_fallback_is_kept(real_lines, tmp_path):
    file = train_sentencepiece(tmp_path, real_lines[:300], model_type="bpe", byte_fallback=True)
    tokenizer, text = load_tokenizer(file), "a 🦜 film"
    assert tokenizer.encode(text).ids[1:-1] == SentencePieceProcessor(str(file)).encode(text)
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


def test_a_model_that_would_split_differently_is_refused(real_lines, tmp_path):
    file = train_sentencepiece(tmp_path, real_lines[:300], model_type="bpe", add_dummy_prefix=False)
    with pytest.raises(UserError, match="add_dummy_prefix"):
        load_tokenizer(file)


def test_sentencepiece_pieces_without_their_model_are_refused(shared_data, tmp_path):
    with pytest.raises(UserError, match=r"\.model file"):
        load_tokenizer(shutil.copy(shared_data / "kobert/vocab.txt", tmp_path))


@pytest.mark.parametrize(("entry", "verdict"), [("Cat", "look cased"), ("cat", "look uncased")])
def test_the_case_of_a_bare_vocabulary_is_inferred_and_printed(entry, verdict, tmp_path, capsys):
    tokenizer = load_tokenizer(write_vocabulary(tmp_path, [*SPECIALS, "<S>", "the", entry]))
    assert tokenizer.encode("Cat").tokens == ["[CLS]", entry, "[SEP]"]
    assert verdict in capsys.readouterr().err


def test_the_case_of_a_bare_vocabulary_can_be_given(tmp_path):
    file = write_vocabulary(tmp_path, [*SPECIALS, "cat"])
    assert load_tokenizer(file, lowercase=False).encode("Cat").tokens[1] == "[UNK]"


def test_an_uncased_vocabulary_of_syllables_keeps_them_whole(tmp_path):
    tokenizer = load_tokenizer(write_vocabulary(tmp_path, [*SPECIALS, "cat", "한", "##국"]))
    assert tokenizer.encode("Cat 한국").tokens[1:-1] == ["cat", "한", "##국"]


def test_a_case_that_conflicts_with_the_files_is_refused(tmp_path):
    write_vocabulary(tmp_path, [*SPECIALS, "cat"], do_lower_case=False)
    with pytest.raises(UserError, match="lowercase=True conflicts"):
        load_tokenizer(tmp_path, lowercase=True)


def test_windows_line_ends_and_repeated_entries_keep_their_ids(tmp_path):
    lines = [*SPECIALS, "a", "\u2028", "a", "b"]
    (tmp_path / "words").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    tokenizer = load_tokenizer(tmp_path / "words")
    assert (tokenizer.pad_id, tokenizer.vocab_size) == (0, 9)
    assert tokenizer.encode("a b").ids == [2, 7, 8, 3]


def test_added_tokens_keep_their_ids(tmp_path):
    write_vocabulary(tmp_path, [*SPECIALS, "a"], do_lower_case=True)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"covid": 7, "mrna": 6}))
    reference = BertTokenizer.from_pretrained(tmp_path)
    assert_same_ids(load_tokenizer(tmp_path), reference, ["a COVID", "mrna a"])


def test_a_mask_token_that_was_added_as_plain_text_becomes_special(tmp_path):
    write_vocabulary(tmp_path, [*SPECIALS[:4], "a"])
    (tmp_path / "added_tokens.json").write_text(json.dumps({"[MASK]": 5}))
    tokenizer = load_tokenizer(tmp_path)
    assert 5 not in tokenizer.encode("a [MASK]").ids
    assert tokenizer.encode("a [MASK]", placeholders=True).ids == [2, 4, 5, 3]


def test_the_config_overrules_tokenizer_json_as_in_transformers(tmp_path):
    load_tokenizer(write_vocabulary(tmp_path, [*SPECIALS, "a", "A"]), lowercase=True).save(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    assert_same_ids(load_tokenizer(tmp_path), BertTokenizer.from_pretrained(tmp_path), ["A", "a"])


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("split", [False, True])
def test_added_special_tokens_are_read_as_in_transformers_here_and_after_export(tmp_path, split):
    write_vocabulary(tmp_path, [*SPECIALS, "[", "]", "a", "e", "##1"], do_lower_case=True)
    reference = BertTokenizer.from_pretrained(tmp_path, split_special_tokens=split)
    reference.add_special_tokens({"additional_special_tokens": ["[E1]"]})
    reference.save_pretrained(tmp_path)
    tokenizer, lines = load_tokenizer(tmp_path), ["[E1] a[E1]", "a [e1]"]
    assert (10 in tokenizer.encode_ids(lines)[0]) != split
    tokenizer.save(tmp_path / "out")
    for theirs in (reference, AutoTokenizer.from_pretrained(tmp_path / "out")):
        assert_same_ids(pickle.loads(pickle.dumps(tokenizer)), theirs, lines)
    assert tokenizer.sep_id not in tokenizer.encode_ids(["[E1] [SEP]"])[0]


def test_the_map_of_special_tokens_names_roles_and_markers(tmp_path):
    write_vocabulary(tmp_path, [*SPECIALS, "a", "[unused1]", "<go>", "<?>"], do_lower_case=True)
    names = {"cls_token": {"content": "<go>"}, "unk_token": "<?>"}
    names["additional_special_tokens"] = ["[unused1]"]
    (tmp_path / "special_tokens_map.json").write_text(json.dumps(names))
    lines = ["a [unused1]", "b a"]
    assert_same_ids(load_tokenizer(tmp_path), BertTokenizer.from_pretrained(tmp_path), lines)


def test_berts_class_takes_only_the_vocabulary_from_tokenizer_json(tmp_path):
    load_tokenizer(write_vocabulary(tmp_path, [*SPECIALS, "a", "A", "-"])).save(tmp_path)
    others = {"normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    edit_json(tmp_path / "tokenizer.json", **others)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizerFast"}')
    assert_same_ids(load_tokenizer(tmp_path), AutoTokenizer.from_pretrained(tmp_path), ["A-a", "á"])


@pytest.mark.parametrize("name", ["AlbertTokenizer", "XLMRobertaTokenizer"])
def test_the_unigram_classes_follow_their_config(tmp_path, name):
    pieces = (
        ["<s>", "<unk>", "</s>", "<pad>"] if "Albert" in name else ["<s>", "<pad>", "</s>", "<unk>"]
    )
    pieces += ["[CLS]", "[SEP]", "[MASK]", "<mask>", "▁", "a", "A", "é", "e", "▁a"]
    getattr(transformers, name)([(piece, -1.0) for piece in pieces]).save_pretrained(tmp_path)
    edit_json(tmp_path / "tokenizer.json", pre_tokenizer={"type": "Metaspace", "replacement": "▁"})
    edit_json(tmp_path / "tokenizer_config.json", do_lower_case=False, keep_accents=True)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    assert_same_ids(load_tokenizer(tmp_path), reference, ["Aé  a ", "ea"])


@pytest.mark.parametrize(
    ("file", "config", "name"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapanese"),
        ("config.json", {"tokenizer_class": "RoFormerTokenizer"}, "RoFormerTokenizer"),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["own.Own", None]}}, "own.Own"),
    ],
)
def test_a_class_that_is_not_reproduced_is_refused_by_name(tmp_path, file, config, name):
    write_vocabulary(tmp_path, [*SPECIALS, "a"])
    (tmp_path / file).write_text(json.dumps(config))
    with pytest.raises(UserError, match=name):
        load_tokenizer(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("notes.md", b"", "no tokenizer.json"),
        ("vocab.txt", b"a\nb\n", r"no \[PAD\]"),
        ("vocab.txt", b"\xff\xfe", "not UTF-8"),
        ("tokenizer.json", b'{"model"', "damaged"),
        ("spiece.model", b"\n\xff", "damaged"),
        ("spiece.model", b"", "damaged"),
    ],
)
def test_bad_files_get_a_short_error(name, content, complaint, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=complaint) as caught:
        load_tokenizer(tmp_path)
    assert str(tmp_path) in str(caught.value)


def test_importing_the_text_layer_loads_no_heavy_library(request):
    heavy = {"jax", "torch", "transformers", "tensorflow", "sentencepiece", "huggingface_hub"}
    code = "import sys, bert_jax.text.importers, bert_jax.text.learn; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=request.config.rootpath)
    assert not heavy & set(output.decode().split())
