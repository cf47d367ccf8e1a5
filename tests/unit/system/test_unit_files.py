"""Unit files, read by the rules of systemd.unit(5) and systemd.syntax(7)."""

import pytest

from plugins.module_utils.base.layout import MANAGED_MARK
from plugins.module_utils.system.systemd.probe.unit_files import Units, assignments
from tests.unit.builders import ETC, LIB


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Service]\n  Type = forking  \n", [("Type", "forking")]),
        ("[Service]\r\nType=forking\r\n", [("Type", "forking")]),
        ("[Service]\n#A=1\n;B=2\n  # C=3\nD=4 # stays\n", [("D", "4 # stays")]),
        ("[Service]\nEnvironment=A=1\n", [("Environment", "A=1")]),
        ("[Service]\nA=one\\\n  two\n", [("A", "one two")]),
        ("[Service]\r\nA=one\\\r\ntwo\r\n", [("A", "one two")]),
        ("[Service]\nA=one\\\n# between\ntwo\n", [("A", "one two")]),
        ("[Service]\n# A=one \\\nB=two\n", [("B", "two")]),
        ("[Install]\nWantedBy=a.target\n[Unit]\nAfter=b.target", [("After", "b.target")]),
    ],
)
def test_syntax(text, expected):
    assert list(assignments(text)) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param({f"{ETC}/a.service": "etc", "/run/systemd/system/a.service": "run"}, ["etc"], id="etc wins"),
        pytest.param({"/run/systemd/generator.late/a.service": "sysv"}, ["lib"], id="late generators lose"),
        pytest.param({f"{ETC}/a.service.d/1.conf": "more"}, ["lib", "more"], id="a drop-in adds"),
        pytest.param({f"{ETC}/a.service.d/1.conf": "\nExecStart=new"}, ["new"], id="an empty value resets"),
        pytest.param({f"{ETC}/a.service.d/1.conf.bak": "old"}, ["lib"], id="only .conf counts"),
        pytest.param(
            {f"{ETC}/a.service.d/2.conf": "two", f"{LIB}/a.service.d/1.conf": "one"},
            ["lib", "one", "two"],
            id="drop-ins apply by name, wherever they are",
        ),
        pytest.param(
            {f"{ETC}/a.service.d/1.conf": "site", f"{LIB}/a.service.d/1.conf": "vendor"},
            ["lib", "site"],
            id="a drop-in hides its namesake",
        ),
    ],
)
def test_precedence_and_drop_ins(image, files, expected):
    for path, command in {f"{LIB}/a.service": "lib", **files}.items():
        image.put(path, f"[Service]\nExecStart={command}\n")
    assert Units(image).get("a.service").words("ExecStart") == expected


def test_dependencies_cannot_be_reset(image):
    image.put(f"{LIB}/a.service", "[Unit]\nAfter=b.service\n")
    image.put(f"{ETC}/a.service.d/1.conf", "[Unit]\nAfter=\nAfter=c.service\n")
    assert Units(image).get("a.service").words("After") == ["b.service", "c.service"]


def test_our_drop_in_does_not_hide_what_the_vendor_shipped(image):
    image.service("a.service", "ExecStart=/vendor")
    image.put(f"{ETC}/a.service.d/z.conf", f"{MANAGED_MARK}\n[Service]\nExecStart=\nExecStart=/bin/true\n")
    unit = Units(image).get("a.service")
    assert (unit.words("ExecStart"), unit.own) == (["/vendor"], {"ExecStart": "/bin/true"})


@pytest.mark.parametrize("by_link", [True, False], ids=["link to /dev/null", "empty file"])
def test_a_masked_unit_does_not_start_but_its_file_is_known(image, by_link):
    image.service("a.service", "ExecStart=/a", LIB)
    if by_link:
        image.link(f"{ETC}/a.service", "/dev/null")
    else:
        image.put(f"{ETC}/a.service")
    units = Units(image)
    assert (units.get("a.service").masked, units.get("a.service").file) == (True, f"{LIB}/a.service")
    assert "a.service" not in units.started_at_boot()


def test_an_alias_is_the_same_unit(image):
    image.service("real.service", "ExecStart=/a", LIB, enabled=False)
    image.link(f"{ETC}/alias.service", f"{LIB}/real.service")
    image.put(f"{LIB}/multi-user.target", "[Unit]\nWants=alias.service\n")
    assert Units(image).started_at_boot() & {"real.service", "alias.service"} == {"real.service"}


def test_drop_ins_of_an_alias_apply_to_the_unit(image):
    image.service("real.service", "ExecStart=/a", LIB)
    image.link(f"{ETC}/alias.service", f"{LIB}/real.service")
    image.put(f"{ETC}/alias.service.d/1.conf", "[Unit]\nAfter=docker.service\n")
    assert Units(image).get("real.service").words("After") == ["docker.service"]


def test_a_unit_linked_from_outside_the_search_path(image):
    image.service("a.service", "ExecStart=/a", "/opt/vendor")
    image.link(f"{ETC}/a.service", "/opt/vendor/a.service")
    units = Units(image)
    assert "a.service" in units.started_at_boot()
    assert (units.get("a.service").value("ExecStart"), units.get("a.service").masked) == ("/a", False)


def test_an_instance_takes_its_template_and_the_drop_ins_of_both(image):
    image.put(f"{LIB}/a@.service", "[Service]\nExecStart=template\n")
    image.put(f"{ETC}/a@.service.d/1.conf", "[Service]\nExecStart=all\n")
    image.put(f"{ETC}/a@0.service.d/2.conf", "[Service]\nExecStart=one\n")
    image.link(f"{ETC}/multi-user.target.wants/a@0.service", f"{LIB}/a@.service")
    units = Units(image)
    assert "a@0.service" in units.started_at_boot()
    assert units.get("a@0.service").words("ExecStart") == ["template", "all", "one"]


@pytest.mark.parametrize(
    ("name", "text", "starts"),
    [
        ("b.service", "[Unit]\nWants=x.service a.service", True),
        ("b.service", "[Unit]\nRequires=a.service b.service", True),
        ("b.service", "[Unit]\nBindsTo=a.service", True),
        ("b.service", "[Unit]\nAfter=a.service", False),
        ("a.timer", "[Timer]\nOnBootSec=1", True),
        ("b.path", "[Path]\nUnit=a.service", True),
        ("a.timer", "[Timer]\nUnit=other.service", False),
    ],
)
def test_what_an_enabled_unit_pulls_in(image, name, text, starts):
    image.put(f"{LIB}/a.service", "[Service]\nExecStart=/a\n[Install]\nWantedBy=multi-user.target\n")
    image.put(f"{LIB}/{name}", text)
    image.link(f"{ETC}/multi-user.target.wants/{name}", f"{LIB}/{name}")
    assert ("a.service" in Units(image).started_at_boot()) is starts


@pytest.mark.parametrize(
    ("lines", "service_after", "target_after"),
    [
        ("", ("basic.target", "sysinit.target"), ("a.service",)),
        ("DefaultDependencies=no", (), ()),
        ("DefaultDependencies=false\nBefore=multi-user.target", (), ("a.service",)),
        ("After=multi-user.target", ("basic.target", "multi-user.target", "sysinit.target"), ()),
    ],
)
def test_implicit_ordering(image, lines, service_after, target_after):
    image.service("a.service", f"ExecStart=/a\n[Unit]\n{lines}")
    after = Units(image).ordering({"a.service", "multi-user.target"})
    assert (after.get("a.service", ()), after.get("multi-user.target", ())) == (service_after, target_after)
