"""The nodes' TOML reader agrees with tomllib on every text that tomllib takes."""

import datetime
import json
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plugins.module_utils.base import toml_values

tomllib = pytest.importorskip("tomllib", reason="it came with Python 3.11")

TEXT = st.text("ab \t#=,.[]{}\"'\\é😀\n", max_size=6)
ESCAPES = st.lists(
    st.sampled_from(["a", " ", "#", "'", r"\"", r"\\", r"\t", r"\n", r"\u00e9", r"\U0001F600"]), max_size=4
)
BREAKS = st.sampled_from(["", "\n", "\n\n", "\r\n", "\\\n  ", "\\  \r\n\n", '"', "''"])
STRINGS = st.one_of(
    TEXT.map(lambda text: json.dumps(text, ensure_ascii=False)),
    TEXT.map(lambda text: "'" + text.replace("'", "").replace("\n", "") + "'"),
    ESCAPES.map(lambda parts: '"' + "".join(parts) + '"'),
    st.builds("{0}{1}{2}{3}{0}".format, st.sampled_from(['"""', "'''"]), BREAKS, ESCAPES.map("".join), BREAKS),
)
SCALARS = st.sampled_from(
    [
        "true",
        "false",
        "0",
        "2",
        "+2",
        "-1",
        "1_000",
        "0x2F",
        "0o7",
        "0b10",
        "1.5",
        "5e+2",
        "-inf",
        "1979-05-27 07:32:00Z",
    ]
)
NAMES = st.sampled_from(["a", "b", "c-1", "A", "7", '"a"', "'b'", '"io.cri"', '""', r'"\u0061"', r'"\U00000062"'])
KEYS = st.builds(str.join, st.sampled_from([".", " . "]), st.lists(NAMES, min_size=1, max_size=3))


def containers(values):
    comma = st.sampled_from([",", " ,\n", ', # ], "\n'])
    pairs = st.lists(st.builds("{} = {}".format, KEYS, values), max_size=2)
    return st.one_of(
        st.builds(lambda items, between: f"[{between.join(items)}]", st.lists(values, max_size=3), comma),
        st.builds("[\n{}{}]".format, values, comma),
        pairs.map(lambda each: "{" + ", ".join(each) + "}"),
    )


VALUES = st.recursive(STRINGS | SCALARS, containers, max_leaves=5)
LINES = st.one_of(st.builds("{} = {}".format, KEYS, VALUES), KEYS.map("[{}]".format), KEYS.map("[[ {} ]]".format))
DOCUMENTS = st.builds(str.join, st.sampled_from(["\n", "\r\n", " # [x]\n\t"]), st.lists(LINES, max_size=6))
SPOILT = st.builds(lambda text, at, new: text[:at] + new + text[at + 1 :], DOCUMENTS, st.integers(0, 60), TEXT)


def agrees(ours, theirs):
    if isinstance(theirs, (float, datetime.date, datetime.time)):  # these stay as they are written
        return isinstance(ours, str)
    if type(ours) is not type(theirs):
        return False
    if isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agrees(ours[key], theirs[key]) for key in theirs)
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agrees, ours, theirs))
    return ours == theirs


@settings(max_examples=400)
@given(DOCUMENTS | SPOILT)
@example("version = +2")
@example('a = ["b", {c = "d"}, ["e"]]')
@example('a = """\n\nb\\\n  c\\t"""')
@example("[[a]]\n[a.b]\n[[a]]\n[a.b]\nc = 1")
def test_what_tomllib_takes_is_read_alike_and_nothing_else_is_a_crash(text):
    try:
        expected = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        expected = None
    try:
        found = toml_values.load(text)
    except toml_values.TomlError:
        assert expected is None
    else:
        assert expected is None or agrees(found, expected)


# Real containerd 1.6.20, 1.7.24 and 2.1 refuse each.
@pytest.mark.parametrize("value", ["[cri]", '["a",,"b"]', '["a" "b"]', "[1, 2", "True", '"a" "b"', "1,"])
def test_a_usual_slip_in_a_value_is_refused_with_its_line(value):
    with pytest.raises(toml_values.TomlError, match="line 2"):
        toml_values.load(f"[x]\na = {value}\n")


@pytest.mark.parametrize(
    "text",
    ["".join(f"[a{each}]\n[[b]]\n" for each in range(10_000)), "a = " + "[{b = " * 1_000 + "1" + "}]" * 1_000],
    ids=["tables", "nesting"],
)
def test_a_large_text_takes_little_time(text):
    start = time.process_time()
    assert toml_values.load(text)
    assert time.process_time() - start < 10
