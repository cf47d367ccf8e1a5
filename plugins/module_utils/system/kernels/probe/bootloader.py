"""The kernel that will boot next. grub.cfg is followed far enough to know its variables when the menu is shown."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from dataclasses import dataclass
from itertools import groupby
from typing import Iterator, Mapping, Sequence

from ....base.frozen import field, frozen
from ....base.host import Host
from ....base.patterns import lazy
from ....base.text import fields
from ....concerns.next_boot.state import BootEntry
from ...packages.catalog.family import version_key

QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
TOKEN = lazy(rf"""#.*|[;\n]|(?:{QUOTED}|[^\s;"'])+""")
VARIABLE = lazy(r"\$(?:(\w+)|\{(\w+)\})")
PIECE = lazy(rf"""{QUOTED}|[^"']+""")
ASSIGNMENT = lazy(r"(\w+)=(.*)")
MAX_VALUE_SIZE = 4096
MAX_ENTRY_SIZE = 32768
GRUB_DIRECTORIES = ("/boot/grub", "/boot/grub2")
# EL 8 keeps grub.cfg in its vendor's folder here. Later systems have only a pointer to /boot/grub2 in it.
EFI_FOLDERS = "/boot/efi/EFI"
RESCUE = "0-rescue-"
ENTRY = lazy(r"""(?:menuentry|submenu)\s+(['"])(.*?)\1(?:.*(?:--id|_id_option)[\s=]+['"]?([^'"\s]+))?""")
KERNEL_LINE = lazy(r"^[ \t]*linux(?:16|efi)?[ \t]+\S*/vmlinu[xz]-(\S+)(.*)", re.MULTILINE)
INITRD_LINE = lazy(r"^[ \t]*initrd(?:16|efi)?[ \t]+(.*)", re.MULTILINE)
OPTION = lazy(r"""(?:[^\s"']+|"[^"]*"?|'[^']*'?)+""")
# Those that bear on the driver. Any other may hold a password, under any name.
DRIVER_OPTION = lazy(
    r"(?:nouveau|nvidia[\w-]*)\.|(?:modprobe\.|module_|rd\.driver\.|rd)blacklist=|module\.sig_enforce|lockdown=|rdinit="
    r"|nomodeset$"
)


def _expand(text: str, variables: Mapping[str, str]) -> str:
    """The text with the values of its variables. One that is not set is empty."""
    return VARIABLE.sub(lambda used: variables.get(used[1] or used[2], ""), text)[:MAX_VALUE_SIZE]


def _value(word: str, variables: Mapping[str, str]) -> str:
    pieces = PIECE.findall(word)
    return "".join(each[1:-1] if each[0] == "'" else _expand(each.strip('"'), variables) for each in pieces)


def _statements(config: str) -> Iterator[list[str]]:
    """The words of each command outside the functions and menu entries, which do not run before the menu."""
    words: list[str] = []
    depth = 0
    for token in TOKEN.findall(config + "\n"):
        if token == "{":
            words, depth = [], depth + 1
        elif token == "}":
            depth = max(depth - 1, 0)
        elif depth or token.startswith("#") or (token == "then" and not words):
            continue
        elif token not in (";", "\n"):
            words.append(token)
        elif words:
            yield words
            words = []
            continue
        if words == ["else"]:
            yield words
            words = []


def _holds(test: Sequence[str]) -> bool:
    """Evaluates an expression of GRUB's `test` on texts. One on files or numbers counts as false."""
    for operator, combine in (("-o", any), ("-a", all)):
        if operator in test:
            groups = groupby(test, operator.__eq__)
            return combine(_holds(list(words)) for is_operator, words in groups if not is_operator)
    if len(test) == 3 and test[1] in ("=", "==", "!="):
        return (test[0] == test[2]) == (test[1] != "!=")
    if len(test) == 2 and test[0] in ("-n", "-z"):
        return bool(test[1]) == (test[0] == "-n")
    return len(test) == 1 and bool(test[0])


def _succeeds(command: Sequence[str], variables: Mapping[str, str]) -> bool:
    """Whether a command is a test that holds. Any other asks the hardware, such as whether a key is held down."""
    is_test = len(command) > 1 and (command[0], command[-1]) == ("[", "]")
    return is_test and _holds([_value(word, variables) for word in command[1:-1]])


def variables_after(config: str, environment: Mapping[str, str]) -> dict[str, str]:
    """GRUB's variables once the configuration has run, starting from those of grubenv."""
    variables = dict(environment)
    # For each open `if`: whether its present branch runs, and whether one has run.
    branches: list[tuple[bool, bool]] = []
    for keyword, *rest in _statements(config):
        if keyword == "if":
            runs = _succeeds(rest, variables)
            branches.append((runs, runs))
        elif keyword in ("elif", "else") and branches:
            __, decided = branches.pop()
            runs = not decided and (keyword == "else" or _succeeds(rest, variables))
            branches.append((runs, decided or runs))
        elif keyword == "fi":
            del branches[-1:]
        elif all(runs for runs, __ in branches):
            assigned = ASSIGNMENT.match(rest[0] if keyword == "set" and rest else keyword)
            if assigned:
                variables[assigned[1]] = _value(assigned[2], variables)
    return variables


@dataclass
class MenuItem:
    names: tuple[str, ...] = ()
    release: str = ""
    children: list[MenuItem] = dataclasses.field(default_factory=list)
    options: str = ""
    initrds: str = ""
    commands: str = ""
    identifier: str = ""
    unrestricted: bool = False


def grub_menu(config: str, loader_entries: Sequence[MenuItem] = ()) -> MenuItem:
    """The menu, with the Boot Loader Specification's entries in the place of the command `blscfg`."""
    nesting = [MenuItem()]
    for line in map(str.strip, config.splitlines()):
        entry, kernel, initrd = ENTRY.match(line), KERNEL_LINE.match(line), INITRD_LINE.match(line)
        if line.endswith("{") and not line.startswith("#"):
            item = MenuItem(entry.group(2, 3), identifier=entry[3] or "") if entry else MenuItem()
            if entry:  # anything else that opens a block is a function
                item.unrestricted = "--unrestricted" in line.split()
                nesting[-1].children.append(item)
            nesting.append(item)
        elif line == "}" and len(nesting) > 1:
            nesting.pop()
        elif line == "blscfg":
            nesting[-1].children += loader_entries
        elif len(nesting) > 1 and len(nesting[-1].commands) < MAX_ENTRY_SIZE:
            nesting[-1].commands += f"{line}\n"
        if kernel:
            nesting[-1].release, nesting[-1].options = kernel.groups()
        elif initrd:
            nesting[-1].initrds = initrd.group(1)
    return nesting[0]


def grub_choice(config: str, environment: dict[str, str]) -> str:
    """GRUB's `default`: a one-time choice, the saved entry, a fallback, or what the config sets."""
    return variables_after(config, environment).get("default") or "0"


def follow(menu: MenuItem, choice: str) -> MenuItem:
    """The entry behind a choice such as `1>2`. Like GRUB, take the first entry where the choice names none."""
    for step in choice.split(">"):
        if not menu.children:
            break
        chosen = (item for index, item in enumerate(menu.children) if step == str(index) or step in item.names)
        menu = next(chosen, menu.children[0])
    return menu.children[0] if menu.children else menu


def _loader_entry(host: Host, path: str, variables: dict[str, str]) -> MenuItem:
    text = host.read(path)
    kernel, settings = KERNEL_LINE.search(text), fields(text, " ")
    identifier, initrds = posixpath.basename(path)[: -len(".conf")], " ".join(INITRD_LINE.findall(text))
    # As blscfg makes them of the entry.
    commands = (
        "load_video\nset gfxpayload=keep\ninsmod gzio",
        f"linux {settings.get('linux', '')} {settings.get('options', '$default_kernelopts')}",
        initrds and f"initrd {initrds}",
        settings.get("devicetree") and f"devicetree {settings['devicetree']}",
    )
    return MenuItem(
        (identifier, settings.get("title", "")),
        kernel.group(1) if kernel else "",
        options=_expand(settings.get("options", ""), variables),
        initrds=initrds,
        commands="\n".join(filter(None, commands)),
        identifier=identifier,
    )


def _rpm_order(label: str) -> list[list[tuple[int, str]]]:
    """A sort key for NAME-VERSION-RELEASE as rpm compares them: a number is newer than letters."""
    parts = (re.findall("[0-9]+|[A-Za-z]+", part) for part in label.rsplit("-", 2))
    return [[(int(each), "") if each.isdigit() else (-1, each) for each in part] for part in parts]


def _os_release(host: Host) -> dict[str, str]:
    return fields(host.read("/etc/os-release"), "=")


def _is_el_8(host: Host) -> bool:
    return _os_release(host).get("PLATFORM_ID") == "platform:el8"


def _loader_entries(host: Host, variables: dict[str, str]) -> list[MenuItem]:
    """The Boot Loader Specification's entries as blscfg lists them: by file name, or on EL 8 by version, last first."""
    items = [_loader_entry(host, path, variables) for path in host.paths("/boot/loader/entries", "*.conf")]
    by_version = _is_el_8(host)
    return sorted(items, key=lambda item: _rpm_order(item.release if by_version else item.names[0]), reverse=True)


@frozen
class Grub:
    directory: str = ""
    config: str = ""  # with custom.cfg, if it reads that
    environment: dict[str, str] = field(default_factory=dict)
    menu: MenuItem = field(default_factory=MenuItem)

    @property
    def default(self) -> MenuItem:
        return follow(self.menu, grub_choice(self.config, self.environment))


def _grub_in(host: Host, directory: str) -> Grub:
    config = host.read(f"{directory}/grub.cfg")
    if not config:
        return Grub()
    if "/custom.cfg" in config:  # the last section sources it
        config += "\n" + host.read(f"{directory}/custom.cfg")
    environment = fields(host.read(f"{directory}/grubenv"), "=")
    entries = _loader_entries(host, variables_after(config, environment)) if "blscfg" in config else []
    return Grub(directory, config, environment, grub_menu(config, entries))


def _efi_directories(host: Host) -> list[str]:
    """The vendors' folders, the installed system's first."""
    system = _os_release(host).get("ID", "")
    own = f"{EFI_FOLDERS}/{'redhat' if system == 'rhel' else system}"
    return sorted(host.paths(EFI_FOLDERS), key=lambda each: each != own)


def _grub_directories(host: Host) -> Iterator[str]:
    """Where grub.cfg may be, likeliest first. Lazily, since reading the EFI partition may mount it."""
    efi_first = host.exists("/sys/firmware/efi") and _is_el_8(host)
    if efi_first:
        yield from _efi_directories(host)
    yield from GRUB_DIRECTORIES
    if not efi_first:
        yield from _efi_directories(host)


def _original(host: Host, release: str) -> str:
    """The kernel that a rescue image is a copy of, if that is still installed. Any other release stays as it is."""
    rescue = host.read_bytes(f"/boot/vmlinuz-{release}") if release.startswith(RESCUE) else None
    if not rescue:
        return release
    same = (each for each in host.names("/lib/modules") if host.read_bytes(f"/boot/vmlinuz-{each}") == rescue)
    return next(same, release)


def driver_options(command_line: str) -> tuple[str, ...]:
    """The options of a kernel's command line that bear on the driver, without their quotes."""
    words = (re.sub("[\"']", "", word) for word in OPTION.findall(command_line))
    return tuple(filter(DRIVER_OPTION.match, words))


def grub_in_use(host: Host) -> tuple[Grub, MenuItem]:
    """GRUB's configuration and its default entry. Both are empty with another loader."""
    first = Grub(), MenuItem()
    for directory in _grub_directories(host):
        found = _grub_in(host, directory)
        item = found.default
        # A machine that changed its GRUB may have kept the former one's files.
        if item.release and host.exists(f"/boot/vmlinuz-{item.release}"):
            return found, item
        first = (found, item) if item.release and not first[1].release else first
    return first


def default_entry(host: Host) -> BootEntry:
    """GRUB's default entry, whether or not its kernel is installed."""
    __, item = grub_in_use(host)
    initrds = tuple(map(posixpath.basename, item.initrds.split()))
    return BootEntry(_original(host, item.release), driver_options(item.options), initrds)


def boot_kernel(host: Host, installed: Sequence[str]) -> str:
    """GRUB's default or, with another loader, the newest kernel installed."""
    release = default_entry(host).release
    return release if release in installed else max(installed, key=version_key, default="")
