"""apt and dpkg."""

from __future__ import annotations

import re
import shlex
import shutil
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Mapping, Sequence

from ....base.errors import NodeError
from ....base.host import Host, Result
from ....base.layout import MANAGED_MARK, SYSTEM_PATH
from ....base.text import fields
from ...kernels.catalog.next_boot import INITRAMFS_DUE
from ...steps.apply.files import Entry, converge
from ..catalog import driver_files, family
from ..probe.platform import SETTLED
from ..repositories import apt_origin
from ..transactions import Offer, Outcome, Transaction
from .manager import CHANGE_TIMEOUT, Manager, described, trouble

# The holds stay in force until the very transaction, so nothing else can move a package in between.
INSTALL = shlex.split(
    "apt-get install --yes --quiet --purge --no-install-recommends --allow-downgrades --ignore-hold "
    "--allow-change-held-packages -o APT::Get::AutomaticRemove=false "
    "-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"
)
NO_REPOSITORY = shlex.split(
    "-o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null "
    "-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="
)
# Package lists apart from the system's. The hooks of `apt-get update` would write stamps and databases of their own.
OWN_LISTS = """Dir::State::Lists "{store}/lists";
Dir::Cache "{store}";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
DPKG = ("dpkg", "--force-confdef", "--force-confold")
PIN_PRIORITY = 1001  # above 1000, a pin also wins over a newer version that is installed
ARCHIVES = "/var/cache/apt/archives"
STATUS = r"${db:Status-Abbrev} ${binary:Package}=${Version}\n"
NAMES_PER_QUERY = 1000  # Linux limits the size of a command line
PROGRESS = re.compile(r"^(?:Hit|Get|Ign):.*\n", re.MULTILINE)
MADISON = re.compile(r"^ *(\S+) \| +(\S+) \| (\S+) +(\S*).* ?Packages$", re.MULTILINE)
# A new kernel's first image (-c) cannot wait: the boot loader's entry is written from it.
INITRAMFS_STAND_IN = """#!/bin/sh
case " $* " in *" -u "*) exec touch {flag} ;; esac
exec {tool} "$@"
"""


def parse_offers(listing: str) -> list[Offer]:
    """Reads `apt-cache madison`, where an archive has SUITE/COMPONENT and a flat repository a path or nothing."""
    offers = []
    for name, version, uri, place in MADISON.findall(listing):
        suite = place.rpartition("/")[0] if not place.endswith("/") else ""
        offers.append(Offer(name, version, f"{apt_origin(uri)} {suite}".strip()))
    return offers


def parse_outcome(report: str) -> Outcome:
    installs = re.findall(r"^Inst ([^\s:]+) (?:\[\S+\] )?\((\S+)", report, re.MULTILINE)
    return Outcome(dict(installs), tuple(re.findall(r"^(?:Remv|Purg) ([^\s:]+)", report, re.MULTILINE)))


def parse_torn(listing: str) -> list[str]:
    """The packages that are to stay, and are half installed or marked as needing a reinstallation."""
    return re.findall(r"^[ih](?:H.|.R) (\S+)$", listing, re.MULTILINE)


def parse_unfinished(listing: str) -> dict[str, str]:
    """The versions of the kernel's and the driver's packages that are to stay, and are not configured."""
    found = re.findall(r"^[ih](?:[HUF].|.R) ([^\s:=]+)(?::\w+)?=(\S+)$", listing, re.MULTILINE)
    return {name: version for name, version in found if name.startswith("linux-") or family.is_member(name, version)}


def _serves_every_kernel(name: str) -> bool:
    """Whether it is of the driver's family, and not one of the tens of thousands that Ubuntu has for single kernels."""
    return not name.startswith("linux-") and family.matches(family.NAME, name)


def pin_entries(versions: Mapping[str, str], priority: int) -> list[str]:
    pin = "Package: {}\nPin: version {}\nPin-Priority: {}\n"
    return [pin.format(name, version, priority) for name, version in sorted(versions.items())]


def _arguments(planned: Transaction) -> list[str]:
    named = [f"{name}={version}" if version else name for name, version in planned.install]
    # A package that a killed run left half installed has the version of its file.
    added = [*NO_REPOSITORY, "--reinstall", *planned.files] if planned.files else named
    return added + [f"{name}-" for name in planned.remove]


def _deferred_initramfs(host: Host) -> list[str]:
    """Options that keep the packages of one apt-get from rebuilding the initramfs, which the activation does once.

    Unlike `update_initramfs=no`, they cannot outlive the run.
    """
    tool, directory = host.which("update-initramfs"), f"{driver_files.DOWNLOADS}/bin"
    if not tool:
        return []
    host.make_directory(INITRAMFS_DUE.rpartition("/")[0])
    script = INITRAMFS_STAND_IN.format(flag=INITRAMFS_DUE, tool=tool)
    host.write(f"{directory}/update-initramfs", script.encode(), 0o755)
    return ["-o", f"DPkg::Path={':'.join((directory, *SYSTEM_PATH[2:]))}"]


class Apt(Manager):
    name = "apt"

    def finish(self, interrupted: bool) -> None:
        # Failures are left to the transaction, which may be the very cure.
        self.call([*DPKG, "--configure", "--pending"], CHANGE_TIMEOUT)
        if interrupted:
            self._fix_broken()
            self._unpack_again()
        if self.host.exists(driver_files.APT_REPAIR_PINS):
            self.host.remove(driver_files.APT_REPAIR_PINS)

    def _fix_broken(self) -> None:
        """Has apt add the missing dependencies, with the unfinished packages pinned at their versions.

        Unpinned, apt takes the newest version, and a metapackage's brings another kernel's files. Naming the versions
        as arguments will not do: apt then no longer adds the dependencies.
        """
        host, path = self.host, driver_files.APT_REPAIR_PINS
        # The file takes the place of apt's main one. Its pins yield to those of a change that is under way.
        pins = pin_entries(parse_unfinished(self._statuses()), PIN_PRIORITY - 1)
        host.write(path, "\n".join((host.read(driver_files.APT_PREFERENCES), "", *pins)).encode())
        pinned = ("-o", f"Dir::Etc::Preferences={host.root}{path}")
        self.call([*INSTALL, *pinned, "--fix-broken", "--no-remove"], CHANGE_TIMEOUT)

    def _statuses(self) -> str:
        return self.query(["dpkg-query", "--show", f"--showformat={STATUS}"])

    def _torn(self) -> list[str]:
        return parse_torn(self._statuses())

    def mend(self, files: Mapping[str, str]) -> None:
        # While one is torn, apt does nothing without a repository that has it, and dpkg does not remove it.
        if paths := [files[name] for each in self._torn() if (name := re.split("[:=]", each)[0]) in files]:
            self.call([*DPKG, "--force-hold", "--unpack", *paths], CHANGE_TIMEOUT)

    def _unpack_again(self) -> None:
        """Reinstalls the packages that dpkg was killed in, which apt takes for installed."""
        if torn := self._torn():
            self.call([*INSTALL, "--fix-broken", "--no-remove", "--reinstall", *torn], CHANGE_TIMEOUT)

    def refresh(self) -> str:
        # apt would build its cache anew even if no list has changed. The next command does so if one has.
        result = self.call(["apt-get", "update", "--quiet", "-o", "pkgCacheFile::Generate=false"])
        if result.ok and "Err:" not in result.out:
            return ""
        return trouble(replace(result, out=PROGRESS.sub("", result.out)))

    def offers(self, names: Sequence[str]) -> list[Offer]:
        known = self.query(["apt-cache", "pkgnames"]).split()
        # madison reads a name that it does not know as a pattern.
        asked = [name for name in known if name in names or _serves_every_kernel(name)]
        batches = (asked[start : start + NAMES_PER_QUERY] for start in range(0, len(asked), NAMES_PER_QUERY))
        return [offer for batch in batches for offer in parse_offers(self.query(["apt-cache", "madison", *batch]))]

    def own_offers(self) -> list[Offer]:
        offers = []
        targets = self.query(["apt-get", "indextargets", "--format", "$(REPO_URI) $(FILENAME)", "Identifier: Packages"])
        for uri, path in described(targets):
            origin = apt_origin(uri)
            if any(fnmatchcase(origin, each) for each in self.repositories.own):
                index = self.query(["/usr/lib/apt/apt-helper", "cat-file", path])  # it may be compressed
                stanzas = (fields(each) for each in re.sub(r"\n[ \t].*", "", index).split("\n\n"))
                offers += [Offer(each["Package"], each["Version"], origin) for each in stanzas if "Version" in each]
        return offers

    def pin(self, path: str, versions: Mapping[str, str]) -> None:
        """Makes apt choose these versions for dependencies. With none, the file goes."""
        pins = pin_entries(versions, PIN_PRIORITY)
        text = "\n".join((f"{MANAGED_MARK}\n", *pins)).encode() if pins else None
        converge(self.host, [Entry(path, text)], check_mode=False)

    def simulate(self, planned: Transaction) -> Outcome:
        result = self.call([*INSTALL, "--simulate", *_arguments(planned)])
        return parse_outcome(result.out) if result.ok else Outcome(error=trouble(result))

    def download(self, planned: Transaction) -> None:
        self.require([*INSTALL, "--download-only", *_arguments(planned)])

    def download_if_none_removed(self, planned: Transaction) -> bool:
        return self.call([*INSTALL, "--no-remove", "--download-only", *_arguments(planned)], CHANGE_TIMEOUT).ok

    def apply(self, planned: Transaction) -> None:
        if not planned.files:
            self._unpack_again()  # `finish` may have lacked their repository
        self.require([*INSTALL, *_deferred_initramfs(self.host), *_arguments(planned)])

    def hold(self, add: Sequence[str], drop: Sequence[str]) -> None:
        held = set(self.query(["apt-mark", "showhold"]).split())
        for verb, names in (("hold", set(add) - held), ("unhold", set(drop) & held)):
            if names:
                self.require(["apt-mark", verb, *sorted(names)])

    def installed(self) -> set[tuple[str, str]]:
        form = "${Package} ${Version}/${db:Status-Status}\n"
        listed = described(self.query(["dpkg-query", "--show", f"--showformat={form}"]))
        return {(name, each.partition("/")[0]) for name, each in listed if each.partition("/")[2] in SETTLED}

    def identify(self, path: str) -> tuple[str, str]:
        shown = self.call(["dpkg-deb", "--show", "--showformat=${Package} ${Version}", path])
        return next(iter(described(shown.out)), ("", ""))

    def _copy(self, packages: Mapping[str, str], directory: str) -> Result:
        """Gets the packages' files, first from apt's cache, which may have what the repositories have dropped."""
        rest = []
        for name, version in packages.items():
            named = self.host.paths(ARCHIVES, f"{name}_{version.replace(':', '%3a')}_*.deb")
            if cached := [path for path in named if not path.endswith(("_i386.deb", "_armhf.deb"))]:
                shutil.copy(self.host.root + cached[0], self.host.root + directory)
            else:
                rest.append(f"{name}={version}")
        if not rest:
            return Result(0)
        return self.call(["env", "-C", directory, "apt-get", "download", "--quiet", *rest], CHANGE_TIMEOUT)

    def download_into(self, planned: Transaction, packages: Mapping[str, str], directory: str) -> None:
        self.download(planned)
        result = self._copy(packages, directory)
        if not result.ok:
            raise NodeError(f"apt-get failed: {trouble(result)}")

    def download_installed(self, packages: Mapping[str, str], directory: str) -> None:
        if not self._copy(packages, directory).ok:  # one that is gone stops all the others
            for name, version in packages.items():
                self._copy({name: version}, directory)
