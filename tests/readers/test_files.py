import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_jax.errors import UserError
from bert_jax.readers import files
from bert_jax.readers.files import expand, read_lines

KOREAN = ["오늘은 날씨가 맑고 바람이 시원하다.", "우리는 공원에서 똠얌꿍을 먹었다."]
WESTERN = ["The café’s crème brûlée was “superb”.", "We paid €12 for it – a fair price."]


@pytest.fixture
def folder(tmp_path):
    names = ["b.txt", "a.txt", "sub/c.txt", "x,y [1].md"]
    for name in [*names, ".DS_Store", "__MACOSX/a.txt", "sub/Thumbs.db", "~$a.xlsx", ".git/HEAD"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("{0}", ["a.txt", "b.txt", "sub/c.txt", "x,y [1].md"]),
        ("{0}/**/*.txt", ["a.txt", "b.txt", "sub/c.txt"]),
        ("{0}/b.txt, {0}/sub,{0}/*.txt", ["b.txt", "sub/c.txt", "a.txt"]),
        ("{0}/x,y [1].md", ["x,y [1].md"]),
    ],
)
def test_expand_gives_each_data_file_once_in_order(folder, source, names):
    assert expand(source.format(folder)) == [folder / name for name in names]


def test_a_part_that_matches_nothing_is_named(folder):
    with pytest.raises(UserError, match=r"No data files at '[^,]*\*\.csv'"):
        expand(f"{folder}/a.txt,{folder}/*.csv")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("lines", "encoding"),
    [(KOREAN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp949")] + [(WESTERN, "cp1252")],
)
def test_encodings_and_line_endings_give_the_same_text(tmp_path, lines, encoding, ending):
    (tmp_path / "a").write_bytes(ending.join(lines).encode(encoding))
    assert list(read_lines(tmp_path / "a")) == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp949"])
@pytest.mark.parametrize("shift", range(3))
def test_a_character_may_straddle_two_blocks(tmp_path, encoding, shift):
    lines = ["a" * shift, *KOREAN * 5000]
    text = "\ufeff" * ("16" in encoding) + "\r\n".join(lines)
    (tmp_path / "a").write_bytes(gzip.compress(text.encode(encoding), 1))
    assert list(read_lines(tmp_path / "a")) == lines


@given(st.lists(st.text("ab \t\f")), st.sampled_from(["\n", "\r\n", "\r"]))
def test_only_line_endings_end_a_line(tmp_path_factory, lines, ending):
    path = tmp_path_factory.mktemp("lines") / "a"
    path.write_bytes("".join(line + ending for line in lines).encode())
    assert list(read_lines(path)) == lines


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            "it’s plain\n".encode() * 50_000 + b"caf\xe9 au lait\n",
            "line 50001: bytes that are not.*UTF-8",
        ),
        (b"one\ntwo\0\0\0", "line 2: binary data"),
        (gzip.compress(b"plain words\n" * 100)[:-12], "gzip file is cut off"),
    ],
    ids=["undecodable", "binary", "cut-off"],
)
def test_unreadable_bytes_are_located(tmp_path, data, message):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(UserError, match=message):
        list(read_lines(tmp_path / "a"))


@pytest.mark.parametrize("shift", range(2))
def test_a_line_longer_than_a_block_keeps_its_encoding(tmp_path, shift):
    line = "a" * shift + " ".join(KOREAN * 5000)
    (tmp_path / "a").write_bytes(line.encode("cp949"))
    assert list(read_lines(tmp_path / "a")) == [line]


def test_one_accent_at_the_end_of_a_long_line_is_utf8(tmp_path):
    line = " ".join(map(str, range(40_000))) + " café"
    (tmp_path / "a").write_bytes(line.encode())
    assert list(read_lines(tmp_path / "a")) == [line]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 300_000)
    (tmp_path / "a").write_text("short\n" + "long " * 70_000)
    with pytest.raises(UserError, match="line 2: longer than 300,000"):
        list(read_lines(tmp_path / "a"))
