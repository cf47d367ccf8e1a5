"""Which kernel will boot next."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from typing import Sequence

from ..catalog.family import version_key
from ..host import Host
from ..state.next_boot import BootEntry
from .text import fields

GRUB_DIRECTORIES = ("/boot/grub", "/boot/grub2")
ENTRY = re.compile(r"""(?:menuentry|submenu)\s+(['"])(.*?)\1(?:.*(?:--id|_id_option)[\s=]+['"]?([^'"\s]+))?""")
KERNEL_LINE = re.compile(r"^[ \t]*linux(?:16|efi)?[ \t]+\S*/vmlinu[xz]-(\S+)(.*)", re.MULTILINE)
INITRD_LINE = re.compile(r"^[ \t]*initrd(?:16|efi)?[ \t]+(.*)", re.MULTILINE)
OPTION = re.compile(r"""(?:[^\s"']+|"[^"]*"?|'[^']*'?)+""")
# Those that bear on the driver. Any other may hold a password, under any name.
DRIVER_OPTION = re.compile(
    r"(?:nouveau|nvidia[\w-]*)\.|(?:modprobe\.|module_|rd\.driver\.|rd)blacklist=|module\.sig_enforce|lockdown=|rdinit="
)


@dataclass
class MenuItem:
    names: tuple[str, ...] = ()
    release: str = ""
    children: list[MenuItem] = field(default_factory=list)
    options: str = ""
    initrds: str = ""


def grub_menu(config: str) -> MenuItem:
    nesting = [MenuItem()]
    for line in map(str.strip, config.splitlines()):
        entry, kernel, initrd = ENTRY.match(line), KERNEL_LINE.match(line), INITRD_LINE.match(line)
        if line.endswith("{") and not line.startswith("#"):
            item = MenuItem(entry.group(2, 3) if entry else ())
            if entry:  # anything else that opens a block is a function
                nesting[-1].children.append(item)
            nesting.append(item)
        elif line == "}" and len(nesting) > 1:
            nesting.pop()
        elif kernel:
            nesting[-1].release, nesting[-1].options = kernel.groups()
        elif initrd:
            nesting[-1].initrds = initrd.group(1)
    return nesting[0]


def grub_choice(config: str, environment: dict[str, str]) -> str:
    """GRUB's `default`: a one-time choice, the saved entry, or what the config sets."""
    assigned = re.findall(r"^[ \t]*set default=(.*)", config, re.MULTILINE)
    default: str = assigned[-1].rstrip().strip("\"'") if assigned else "0"
    return environment.get("next_entry") or (
        environment.get("saved_entry", "") if "saved_entry" in default else default
    )


def follow(menu: MenuItem, choice: str) -> MenuItem:
    """The entry behind a choice such as `1>2`. Like GRUB, take the first entry where the choice names none."""
    for step in choice.split(">"):
        if not menu.children:
            break
        chosen = (item for index, item in enumerate(menu.children) if step == str(index) or step in item.names)
        menu = next(chosen, menu.children[0])
    return menu.children[0] if menu.children else menu


def _loader_entry(host: Host, path: str, environment: dict[str, str]) -> MenuItem:
    text = host.read(path)
    kernel, settings = KERNEL_LINE.search(text), fields(text, " ")
    return MenuItem(
        (posixpath.basename(path)[: -len(".conf")], settings.get("title", "")),
        kernel.group(1) if kernel else "",
        options=settings.get("options", "").replace("$kernelopts", environment.get("kernelopts", "")),
        initrds=" ".join(INITRD_LINE.findall(text)),
    )


def _grub_default(host: Host, directory: str) -> MenuItem:
    config, environment = host.read(f"{directory}/grub.cfg"), fields(host.read(f"{directory}/grubenv"), "=")
    choice = grub_choice(config, environment)
    if "blscfg" not in config:
        return follow(grub_menu(config), choice)
    # The Boot Loader Specification's entries, which GRUB lists newest first.
    items = (_loader_entry(host, path, environment) for path in host.paths("/boot/loader/entries", "*.conf"))
    return follow(MenuItem(children=sorted(items, key=lambda item: version_key(item.release), reverse=True)), choice)


def driver_options(command_line: str) -> tuple[str, ...]:
    """The options of a kernel's command line that bear on the driver, without their quotes."""
    words = (re.sub("[\"']", "", word) for word in OPTION.findall(command_line))
    return tuple(filter(DRIVER_OPTION.match, words))


def default_entry(host: Host) -> BootEntry:
    """GRUB's, whether or not its kernel is installed."""
    defaults = [_grub_default(host, directory) for directory in GRUB_DIRECTORIES]
    # A machine that changed its GRUB may have kept the former one's files.
    defaults.sort(key=lambda each: (not host.exists(f"/boot/vmlinuz-{each.release}"), not each.release))
    item = defaults[0]
    return BootEntry(item.release, driver_options(item.options), tuple(map(posixpath.basename, item.initrds.split())))


def boot_kernel(host: Host, installed: Sequence[str]) -> str:
    """GRUB's default or, with another loader, the newest kernel installed."""
    release = default_entry(host).release
    return release if release in installed else max(installed, key=version_key, default="")
