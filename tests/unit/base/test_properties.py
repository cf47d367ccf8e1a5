"""What must hold for any input. conftest.py makes the examples the same on every run."""

from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base import text
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.toolkit.engines import daemon_json
from plugins.module_utils.system.gpus.probe import devices, driver, smi
from plugins.module_utils.system.gpus.state import Smi
from plugins.module_utils.system.kernels.probe import bootloader
from plugins.module_utils.system.packages.probe import apt, platform
from plugins.module_utils.system.processes.probe import processes
from plugins.module_utils.system.systemd.boot_order import BootOrder
from plugins.module_utils.system.systemd.probe import commands, shell, unit_files

# Text with each format's own marks in it gets further into a parser than random characters do.
MARKS = [
    *"\n\n\n \t\r\0\"'\\#;=:{}[]()<>|&$`@/0²é",
    *("deb ", "Types: deb\n", "URIs: ", "Suites: ", "Package: libcuda1\n", "Status: ", "NVRM version:", "550.1", "0::"),
    *("menuentry 'a' {\n", "}\n", "linux /vmlinuz-", "set default=", "sudo ", "timeout ", "-u ", "-c ", "<<E", "${A:-"),
    *('<a><gpu id="', '"/></a>', '{"runtimes":'),
]
TEXTS = st.lists(st.sampled_from(MARKS), max_size=20).map("".join) | st.binary().map(
    lambda data: data.decode("latin-1")
)
PARSERS = {
    "fields": (text.fields, dict),
    "number": (text.number, (int, type(None))),
    "one-line sources": (lambda each: list(apt.one_line_sources("f", each)), list),
    "deb822": (lambda each: list(apt.deb822_sources("f", each)), list),
    "dpkg": (platform.dpkg_packages, dict),
    "grub": (lambda each: bootloader.follow(bootloader.grub_menu(each), bootloader.grub_choice(each, {})).release, str),
    "unit": (lambda each: list(unit_files.assignments(each)), list),
    "shell": (
        lambda each: [shell.unwrap(commands.expand(words, {})) for words in shell.statements(each)],
        list,
    ),
    "driver version": (driver.parse_loaded, tuple),
    "majors": (devices.character_majors, dict),
    "cgroup": (processes.systemd_cgroup, str),
    "smi": (smi.parse, Smi),
}


@given(TEXTS)
def test_no_parser_raises(content):
    assert [name for name, (parse, kind) in PARSERS.items() if not isinstance(parse(content), kind)] == []


@given(st.binary() | TEXTS.map(str.encode))
def test_daemon_json_is_read_or_refused_by_name(data):
    try:
        assert isinstance(daemon_json.parse("daemon.json", data), dict)
    except NodeError as refusal:
        assert str(refusal).startswith("daemon.json")


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from("abcde")), min_size=5, max_size=20))
def test_an_order_is_refused_exactly_when_it_would_close_a_cycle(pairs):
    order, holds = BootOrder({}, ()), {(unit, unit) for unit in "abcde"}
    for first, then in pairs:
        closes_cycle = (then, first) in holds
        assert order.add(first, then) is not closes_cycle
        if not closes_cycle:
            holds |= {(start, end) for start, left in holds for right, end in holds if (left, right) == (first, then)}
