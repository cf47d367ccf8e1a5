"""Docker's daemon.json is merged, never replaced."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.toolkit.engines import daemon_json

WORDS = st.sampled_from(["debug", "default-runtime", "nvidia", "kata", "", "é", "\ud800"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS
VALUES = LEAVES | st.lists(LEAVES, max_size=2) | st.dictionaries(WORDS, LEAVES, max_size=2)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=3)
PATH = "/etc/docker/daemon.json"
NVIDIA = {"args": [], "path": "nvidia-container-runtime"}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", {}),
        (b" \r\n\t", {}),
        (b"\xef\xbb\xbf", {}),
        (b'\xef\xbb\xbf{"debug": true}', {"debug": True}),
        (b'{\r\n"debug": true\r\n}\r\n', {"debug": True}),
        (b'{"runtimes": null}', {"runtimes": None}),
        (b'{"registry-mirrors": ["https://mirror.example/#a"]}', {"registry-mirrors": ["https://mirror.example/#a"]}),
        ('{"labels": ["site=Zürich"]}'.encode(), {"labels": ["site=Zürich"]}),
    ],
)
def test_accepted(data, expected):
    assert daemon_json.parse(PATH, data) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n  // why\n  "debug": true}', "line 2.*no comments"),
        (b"# why\n{}", "line 1.*no comments"),
        (b'{"debug": true /* why */}', "no comments"),
        (b'{"debug": true,}', "line 1"),
        (b"{}\n{}", "line 2"),
        (b'{"debug": true, "debug": false}', '"debug" stands twice'),
        (b'{"log-opts": {"a": "1", "a": "2"}}', '"a" stands twice'),
        (b'{"mtu": NaN}', "NaN"),
        (b"[]", "one JSON object"),
        (b"null", "one JSON object"),
        (b'{"runtimes": ["nvidia"]}', "runtimes"),
        (b'{"labels": ["Z\xfcrich"]}', "utf-8"),
    ],
)
def test_refused_with_the_file_and_the_cause(data, cause):
    with pytest.raises(NodeError, match=f"{PATH}.*{cause}"):
        daemon_json.parse(PATH, data)


def test_the_size_limit():
    largest = b"{}".ljust(daemon_json.MAX_SIZE)
    assert daemon_json.parse(PATH, largest) == {}
    with pytest.raises(NodeError, match="larger"):
        daemon_json.parse(PATH, largest + b" ")


def nested(depth):
    return b'{"a":' * (depth - 1) + b"{}" + b"}" * (depth - 1)


@pytest.mark.parametrize("depth", [daemon_json.MAX_NESTING + 1, 50000])
def test_the_nesting_limit(depth):
    assert "a" in daemon_json.parse(PATH, nested(daemon_json.MAX_NESTING))
    with pytest.raises(NodeError, match="nested"):
        daemon_json.parse(PATH, nested(depth))


@pytest.mark.parametrize(
    ("config", "add", "default", "expected"),
    [
        ({}, True, False, {"runtimes": {"nvidia": NVIDIA}}),
        ({"runtimes": None}, True, False, {"runtimes": {"nvidia": NVIDIA}}),
        ({"runtimes": {"nvidia": {"path": "/opt/n"}}}, True, False, {"runtimes": {"nvidia": {"path": "/opt/n"}}}),
        ({"default-runtime": "kata"}, False, False, {"default-runtime": "kata"}),
        ({"default-runtime": "kata"}, False, True, {"default-runtime": "nvidia"}),
    ],
)
def test_merge(config, add, default, expected):
    assert daemon_json.merge(config, add, default) == expected


def test_the_order_of_keys_is_kept():
    merged = daemon_json.merge(daemon_json.parse(PATH, b'{"z": 1, "runtimes": {}, "a": 2}'), True, False)
    assert list(daemon_json.parse(PATH, daemon_json.dump(merged))) == ["z", "runtimes", "a"]


def test_text_stays_readable():
    config = {"labels": ["ort=Köln", "half a pair: \ud83d"]}
    assert "ort=Köln".encode() in daemon_json.dump(config)
    assert daemon_json.parse("daemon.json", daemon_json.dump(config)) == config


@pytest.mark.parametrize("make_default", [False, True])
@given(OBJECTS, OBJECTS)
def test_a_merge_loses_nothing_and_is_idempotent(make_default, others, runtimes):
    config = {**others, "runtimes": runtimes}
    before = copy.deepcopy(config)
    merged = daemon_json.parse("f", daemon_json.dump(daemon_json.merge(config, True, make_default)))
    expected = {**others, "runtimes": {"nvidia": merged["runtimes"]["nvidia"], **runtimes}}
    assert merged == ({**expected, "default-runtime": "nvidia"} if make_default else expected)
    assert daemon_json.merge(merged, True, make_default) == merged
    assert config == before
