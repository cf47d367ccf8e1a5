"""daemon.json keeps its lists and its layout, and loses only what is asked."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base import json_edit
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.toolkit.engines import daemon_json
from tests.unit.toolkit.files import configured, planned
from tests.unit.toolkit.test_other_engines import DAEMON_JSON, DOCKER

POOL = {"base": "10.0.0.0/8", "size": 24}
LISTS = [
    ("insecure-registries", ["a", "b"], ["c", "a"], ["a", "b", "c"]),
    ("node-generic-resources", ["GPU=1"], ["GPU=2"], ["GPU=1", "GPU=2"]),
    (
        "exec-opts",
        ["native.cgroupdriver=cgroupfs", "x=1"],
        ["Native.CgroupDriver=systemd"],
        ["x=1", "Native.CgroupDriver=systemd"],
    ),
    ("labels", ["rack=1", "gpu=t4"], ["rack=2"], ["gpu=t4", "rack=2"]),
    ("dns", ["192.0.2.1"], ["192.0.2.2"], ["192.0.2.2", "192.0.2.1"]),
    ("dns", ["a", "b", "c"], ["b", "c"], ["a", "b", "c"]),
    ("dns-opts", ["ndots:5", "rotate"], ["ndots:1"], ["rotate", "ndots:1"]),
    ("default-address-pools", [POOL], [{**POOL, "size": 26}], [{**POOL, "size": 26}]),
    (
        "runtimeArgs",
        ["--log", "a", "--root", "a"],
        ["--log", "b", "--tmp", "a"],
        ["--root", "a", "--log", "b", "--tmp", "a"],
    ),
    ("runtimeArgs", ["run", "--a=1"], ["go", "--a=2"], ["go", "--a=2"]),
    ("runtimeArgs", ["--a", "1", "--b"], {"remove": ["--a"]}, ["--b"]),
    ("labels", ["rack=1", "gpu=t4", "x=1"], {"remove": ["rack", "gpu=t4", "x=2"]}, ["x=1"]),
    ("insecure-registries", ["a", "b"], {"remove": ["a", "z"]}, ["b"]),
    ("insecure-registries", ["a", "b"], {"replace": ["c"]}, ["c"]),
    ("insecure-registries", ["a", "b"], [], []),
    ("insecure-registries", ["a", "b"], None, None),
]


@pytest.mark.parametrize(("name", "theirs", "wanted", "expected"), LISTS)
def test_a_list_loses_only_what_is_asked_and_absent_gives_it_back(name, theirs, wanted, expected):
    def nested(value):
        return {"runtimes": {"kata": {name: value}}} if name == "runtimeArgs" else {name: value}

    before = {DAEMON_JSON: json.dumps(nested(theirs))}
    after = configured(DOCKER, before, settings=nested(wanted))
    config = json.loads(after[DAEMON_JSON])
    assert config["runtimes"].get("kata", config).get(name) == expected
    assert planned(DOCKER, after, settings=nested(wanted)).files == {}
    assert planned(DOCKER, after).files == {}, "settings that are left out undo nothing"
    assert json.loads(configured(DOCKER, after, present=False)[DAEMON_JSON]) == nested(theirs)


@pytest.mark.parametrize("settings", [{"dns": "192.0.2.2"}, {"dns": {"a": 1}}, {"log-opts": "x"}, {"log-opts": []}])
def test_a_value_of_another_kind_does_not_wipe_the_nodes(settings):
    with pytest.raises(NodeError, match="as it is in the node's file"):
        planned(DOCKER, {DAEMON_JSON: '{"dns": ["192.0.2.1"], "log-opts": {"a": "1"}}'}, settings=settings)


@pytest.mark.parametrize(("indent", "newline"), [("    ", "\n"), ("\t", "\r\n")])
def test_the_layout_stays(indent, newline):
    def laid_out(text):
        return text.replace(">", indent).replace("\n", newline)

    before = laid_out('{\n>"dns" : ["a", "b"],\n\n>"labels": ["\\u00f6=1"],\n>"mtu": 1e3\n}\n')
    after = configured(DOCKER, {DAEMON_JSON: before}, settings={"labels": ["b=2"]})[DAEMON_JSON]
    assert after == laid_out(
        '{\n>"dns" : ["a", "b"],\n\n>"labels": ["\\u00f6=1", "b=2"],\n>"mtu": 1e3,\n>"runtimes": {\n>>"nvidia": {\n'
        '>>>"args": [],\n>>>"path": "nvidia-container-runtime"\n>>}\n>}\n}\n'
    )


KEYS = st.sampled_from(["a", "b", '}"', "é"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.text(',:]}" \n', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES), st.sampled_from([None, 0, 4]), st.booleans())
def test_any_text_gets_any_values(old, new, indent, spaced):
    text = json.dumps(old, indent=indent, separators=(" , ", " : ") if spaced else (",", ":"))
    assert json.dumps(json.loads(json_edit.rewrite(text, new)), sort_keys=True) == json.dumps(new, sort_keys=True)
    assert json_edit.rewrite(text, old) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n  "debug": true,\n}', "line 2, column 16: JSON allows no comma after the last entry"),
        ('{"dns": ["a", ]}', "line 1, column 13: JSON allows no comma after the last entry"),
        ("{'debug': true}", "line 1, column 2: JSON allows only double quotes"),
    ],
)
def test_a_usual_slip_is_named(text, cause):
    with pytest.raises(NodeError, match=cause):
        daemon_json.parse(DAEMON_JSON, text.encode())
