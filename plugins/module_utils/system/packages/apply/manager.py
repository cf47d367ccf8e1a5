"""What apt and dnf must do, and the calls that they share."""

from __future__ import annotations

import abc
import re
import time
from typing import Mapping, Sequence

from ....base.errors import NodeError
from ....base.host import Host, Result
from ..repositories import Repositories
from ..transactions import Offer, Outcome, Transaction

LOCK_TIMEOUT = 900
LOCK_INTERVAL = 2
LOCKED = re.compile(r"Could not get lock|(?:is|was) locked by another process|Unable to acquire the dpkg frontend lock")
OBJECTION = re.compile(
    r"^(?:The following packages have unmet|E: |Err:|Error|error: |dpkg: (?:error|unrecoverable)|Problem)", re.M
)
WRITTEN_TO = ("/etc", "/usr", "/usr/src", "/var", "/var/lib/dkms", "/boot")
QUERY_TIMEOUT = 900
CHANGE_TIMEOUT = 7200
ENVIRONMENT = {
    "DEBIAN_FRONTEND": "noninteractive",
    "NEEDRESTART_SUSPEND": "1",
    "RUN_FW_UPDATER": "no",  # DOCA's mlnx-fw-updater flashes the adapters as it is installed
    # A package would start its daemon before there is a module, or beside a vendor's. Offline, systemctl ignores that,
    # and its daemon-reload too. Unlike policy-rc.d, this cannot outlive the run.
    "SYSTEMD_OFFLINE": "1",
}


def trouble(result: Result) -> str:
    """What a package manager objects to, without its progress report."""
    text = f"{result.out}\n{result.err}"
    start = OBJECTION.search(text)
    return " ".join(text[start.start() :].split())[:900] if start else result.complaint


def described(listing: str) -> list[tuple[str, str]]:
    """The name and version on each line."""
    return re.findall(r"^(\S+) (?:0:)?(\S+)$", listing, re.MULTILINE)


class Manager(abc.ABC):
    """A package manager, run as a program. Concerns use it through `service.Packages`."""

    name = ""

    def __init__(self, host: Host, repositories: Repositories | None = None, from_distro: bool = False) -> None:
        """`from_distro` keeps NVIDIA's repository from hiding the distribution's packages of the same names."""
        self.host, self.repositories, self.from_distro = host, repositories or Repositories(), from_distro

    def call(self, argv: Sequence[str], timeout: float = QUERY_TIMEOUT) -> Result:
        """Runs a command. It waits for the lock, which a new machine's automatic updates hold for minutes."""
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            result = self.host.run(argv, timeout, ENVIRONMENT)
            if result.ok or not LOCKED.search(result.err):
                return result
            if time.monotonic() > deadline:
                raise NodeError(f"The package manager has been busy for {LOCK_TIMEOUT} s: {result.complaint}")
            time.sleep(LOCK_INTERVAL)

    def require(self, argv: Sequence[str], timeout: float = CHANGE_TIMEOUT) -> None:
        result = self.call(argv, timeout)
        if not result.ok:
            raise NodeError(f"{argv[0]} failed: {trouble(result)}")

    def query(self, argv: Sequence[str]) -> str:
        """The output of a command that only asks. Its failure is an error, and never an empty answer."""
        result = self.call(argv)
        if not result.ok:
            raise NodeError(f"{argv[0]} gave no answer: {trouble(result)}")
        return result.out

    def flush(self) -> None:
        """Puts what was installed on the disk. rpm and DKMS leave it in memory, where a power cut would lose it."""
        places = [self.host.root + each for each in WRITTEN_TO if self.host.exists(each)]
        self.require(["sync", "--file-system", *places])  # a plain sync also waits for the network's file systems

    @abc.abstractmethod
    def finish(self, interrupted: bool) -> None:
        """Wait for others, and complete what an interrupted run left."""

    @abc.abstractmethod
    def refresh(self) -> str:
        """Read the repositories. Returns the complaints, which may be about ones that do not matter."""

    @abc.abstractmethod
    def offers(self, names: Sequence[str]) -> list[Offer]:
        """Every version of these packages and of NVIDIA's family."""

    @abc.abstractmethod
    def own_offers(self) -> list[Offer]:
        """All that the repositories in `repositories.own` have, which must be small ones."""

    @abc.abstractmethod
    def simulate(self, planned: Transaction) -> Outcome:
        """What the transaction would install and remove."""

    @abc.abstractmethod
    def download(self, planned: Transaction) -> None:
        """Fetch its packages, and install none."""

    @abc.abstractmethod
    def apply(self, planned: Transaction) -> None:
        """Carry the transaction out."""

    @abc.abstractmethod
    def hold(self, add: Sequence[str], drop: Sequence[str]) -> None:
        """Hold some packages, and release others."""

    @abc.abstractmethod
    def installed(self) -> set[tuple[str, str]]:
        """The name and version of each package that is whole."""

    @abc.abstractmethod
    def identify(self, path: str) -> tuple[str, str]:
        """The name and version of a package's file. Both are empty for a file that cannot be read as one."""

    @abc.abstractmethod
    def download_into(self, planned: Transaction, packages: Mapping[str, str], directory: str) -> None:
        """Put the files of at least these of the transaction's packages into a directory."""

    @abc.abstractmethod
    def download_installed(self, packages: Mapping[str, str], directory: str) -> None:
        """Put the files of these installed packages into a directory, as far as they can still be had."""

    def download_if_none_removed(self, planned: Transaction) -> bool:
        """Fetches the packages of a transaction that removes none, without a simulation. Returns whether it has."""
        return False  # only apt is asked in this way

    def mend(self, files: Mapping[str, str]) -> None:  # noqa: B027  # rpm leaves no package torn
        """Unpack again, from these files, the packages that a killed run left half installed."""

    def restore_lost_files(self, since: float) -> list[str]:
        """Reinstalls and returns those packages, installed since then, whose files a power cut has cut short."""
        return []  # dpkg syncs a package's files before it records the package
