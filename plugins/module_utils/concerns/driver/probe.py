"""What the doctor reads of the driver: its libraries, DKMS's tree, unattended upgrades and apt's sources."""

from __future__ import annotations

import errno
import fnmatch
import posixpath
import re
from dataclasses import replace
from typing import Iterator

from ...base import layout
from ...base.errors import NodeError
from ...base.host import Host
from ...node_state import Setup, State
from ...system.gpus.probe.driver import VERSION
from ...system.kernels.catalog.next_boot import LIBRARIES
from ...system.kernels.probe import dkms
from ...system.libraries import probe as ldconfig
from ...system.packages import dnf_conf
from ...system.packages.catalog.driver_files import DKMS_TREE, NO_AUTOINSTALL
from ...system.packages.catalog.family import NVIDIA_SOURCE
from ...system.packages.probe.apt import pinned_packages
from ...system.permissions.probe import closed
from .state import Build, DkmsModule, Library, Sources, Updates

INSTALLER_LOG = "/var/log/nvidia-installer.log"
MAX_LOG = 16 * 1024 * 1024
# Where DKMS, rpm's kmods and the runfile put the modules.
MODULE_DIRECTORIES = ("updates/dkms", "extra", "extra/drivers/video/nvidia", "kernel/drivers/video")
MAX_SIZE = 1024 * 1024
PERIODIC, BLACKLIST = "APT::Periodic", "Unattended-Upgrade::Package-Blacklist"
YES = ("1", "yes", "true", "on")
VERSION_LOCK = re.compile(r"^(?:\d+:)?([^#!\s]\S*)-[^-\s]+-[^-\s]+\r?$", re.MULTILINE)
IF_DENIED = (
    ("apt-config|/etc/apt/preferences.*|/etc/dnf/.*", ("setup.updates",)),
    ("/etc/apt/.*|.*/keyrings/.*", ("setup.sources",)),
    ("/var/lib/dkms/.*|/usr/src/.*|/lib/modules/.*|/var/log/.*", ("setup.build",)),
    (r"/etc/ld\.so\.cache", ()),
)


def _size(host: Host, path: str) -> int | None:
    found = host.stat(path)
    return found.st_size if found else None


def _in_directory(host: Host, directory: str, cache: bytes | None) -> tuple[Library, ...]:
    versioned = host.paths(directory, "lib[cn][uv]*.so.*.*")
    found = []
    for soname in LIBRARIES:
        link = f"{directory}/{soname}"
        stem, size = link[: -len(".1")], _size(host, link)
        files = (re.fullmatch(rf"{re.escape(stem)}\.({VERSION})", path) for path in versioned)
        versions = tuple(each[1] for each in files if each and _size(host, each[0]))
        if versions or size is not None:
            cached = f"{soname}\0".encode() in cache if cache else None
            found.append(Library(stem, versions, "" if size is None else host.resolve(link), size == 0, cached))
    return tuple(found)


def _libraries(host: Host, state: State) -> tuple[Library, ...]:
    """The libraries, also those that have lost the links by which the driver's own probe knows them."""
    driver = state.driver
    cache = host.read_bytes(ldconfig.CACHE, ldconfig.MAX_CACHE) if driver.root == "/" else None
    usual = [posixpath.join(driver.root, each) for each in layout.LIBRARY_DIRECTORIES]
    directories = [driver.library_directory] if driver.library_directory else usual
    return next(filter(None, (_in_directory(host, each, cache) for each in directories)), ())


def _registered(host: Host) -> Iterator[DkmsModule]:
    for folder in host.paths(DKMS_TREE):
        for version in host.names(folder):
            link = f"{folder}/{version}/source"
            # kernel-* are links to the builds in use.
            source = "" if version.startswith("kernel-") else host.readlink(link)
            if source:
                lost = "" if host.exists(f"{link}/dkms.conf") else source
                yield DkmsModule(posixpath.basename(folder), version, lost)


def _installer_error(host: Host) -> str:
    log = host.read(INSTALLER_LOG, MAX_LOG)
    return f"{INSTALLER_LOG} says: {dkms.first_error(log)}" if "ERROR: Installation has failed" in log else ""


def _build(host: Host, state: State) -> Build:
    registered, kernel = tuple(_registered(host)), state.kernels.get(state.kernels.boot)
    if state.kernels.module_for(kernel.release):
        return Build(registered, autoinstall_off=host.exists(NO_AUTOINSTALL))
    places = () if kernel.module else MODULE_DIRECTORIES
    files = (host.paths(f"/lib/modules/{kernel.release}/{each}", "nvidia*uvm.ko*") for each in places)
    return Build(
        dkms=registered,
        autoinstall_off=host.exists(NO_AUTOINSTALL),
        missing_tools=tuple(each for each in ("make", kernel.compiler or "gcc") if not host.which(each)),
        unlisted=tuple(path for paths in files for path in paths),
        installer_error=_installer_error(host),
    )


def _unattended_upgrades(host: Host, state: State) -> Updates:
    # Only these two branches: others hold the proxy's password.
    dump = host.run(["apt-config", "dump", PERIODIC, BLACKLIST])
    if not dump.ok:  # its complaint may quote a line with a password
        host.unread.setdefault("apt-config", OSError(errno.EIO, "`apt-config dump` fails"))
    pairs = [(key.lower(), value) for key, value in re.findall(r'^(\S+) "(.+)";$', dump.out, re.MULTILINE)]
    periodic = {key.rpartition(":")[2]: value for key, value in pairs}
    if "0" in (periodic.get("enable", "1"), periodic.get("unattended-upgrade", "0")):
        return Updates()
    spared = tuple(value for key, value in pairs if key.startswith(BLACKLIST.lower()))
    pinned = (f"{re.escape(name)}$" for name in pinned_packages(host, state.platform.packages))
    return Updates(("apt-daily-upgrade.timer",), (*spared, *pinned))


def _dnf_settings(host: Host, path: str) -> dict[str, dict[str, str]]:
    try:
        return dnf_conf.parse(host.read(path, MAX_SIZE), path)
    except NodeError as error:
        host.unread[path] = OSError(errno.EINVAL, str(error))
        return {}


def _dnf_automatic(host: Host) -> Updates:
    settings = _dnf_settings(host, "/etc/dnf/automatic.conf")
    timers = ["dnf-automatic-install.timer"]
    if settings.get("commands", {}).get("apply_updates", "").lower() in YES:
        timers.append("dnf-automatic.timer")
    excluded = (name for key in dnf_conf.KEYS for name in dnf_conf.NAME.findall(settings.get("base", {}).get(key, "")))
    spared = [fnmatch.translate(name) for name in excluded]
    plugin = _dnf_settings(host, "/etc/dnf/plugins/versionlock.conf").get("main", {})
    if plugin.get("enabled", "1").lower() in YES:
        locks = host.read(plugin.get("locklist", "/etc/dnf/plugins/versionlock.list"), MAX_SIZE)
        spared += (f"{re.escape(name)}$" for name in VERSION_LOCK.findall(locks))
    return Updates(tuple(timers), tuple(spared))


def _updates(host: Host, state: State) -> Updates:
    if host.live and state.has_driver and host.exists("/usr/bin/unattended-upgrade"):
        return _unattended_upgrades(host, state)
    return _dnf_automatic(host) if host.exists("/usr/bin/dnf-automatic") else Updates()


def _is_junk(text: str) -> bool:
    """As when the download of the list gave an error page."""
    return any(not re.match(r"\s*(?:#|$|deb(?:-src)?\s)", line) for line in text.splitlines())


def _sources(host: Host, state: State) -> Sources:
    lists = filter(NVIDIA_SOURCE.search, host.paths("/etc/apt/sources.list.d", "*.list"))
    theirs = (each for each in state.apt_sources if NVIDIA_SOURCE.search(each.uri))
    # Signed-By may also hold fingerprints, or the key itself.
    named = (each.signed_by.split() for each in theirs if not each.signed_by.startswith("-----"))
    keys = sorted({word for words in named for word in words if word.startswith("/")})
    return Sources(
        junk=tuple(path for path in lists if _is_junk(host.read(path, MAX_SIZE))),
        lost_keys=tuple(key for key in keys if not (found := host.stat(key)) or not found.st_size),
        closed_keys=closed(host, keys),
    )


def add_to_setup(host: Host, state: State, setup: Setup) -> Setup:
    found = _libraries(host, state)
    links = [f"{each.stem}.1" for each in found if each.target]
    smi = [path for name, path in state.driver.programs.items() if name == "nvidia-smi"]
    # A driver under another root serves containers, which root sets up.
    shut = closed(host, [*links, *smi, ldconfig.CACHE]) if state.driver.root == "/" else ()
    return replace(
        setup,
        updates=_updates(host, state),
        sources=_sources(host, state),
        build=_build(host, state),
        libraries=found,
        permissions=replace(setup.permissions, driver=shut),
    )
