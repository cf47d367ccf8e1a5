"""The only code that touches a machine: files under a root, and commands with time-outs."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import fnmatch
import os
import posixpath
import re
import signal
import stat
import subprocess
import threading
from typing import IO, Callable, Iterator, Mapping, Sequence, cast

from .errors import NodeError
from .frozen import frozen
from .layout import SYSTEM_PATH

MAX_LINKS = 40
MAX_READ = 64 * 1024 * 1024
READ_PIECE = 64 * 1024
NOT_RUN = 127
HTTP_OK = 200
# Until a device node has its owner and mode. No administrator sets that bit, so the next run can tell.
UNFINISHED_NODE = stat.S_IFCHR | stat.S_ISVTX | 0o600
STAGED = ".gpunode-new"
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)
REFUSAL = re.compile(
    "Permission denied|Access denied|Operation not permitted|Insufficient Permissions|Failed to connect to .*bus", re.I
)


@frozen
class Result:
    rc: int
    out: str = ""
    err: str = ""
    timed_out: bool = False
    so_far: str = ""  # the output before a time-out, which may end anywhere

    @property
    def ok(self) -> bool:
        return self.rc == 0

    @property
    def complaint(self) -> str:
        """The end of what a failed command said, on one line."""
        lines = [line.strip() for line in (self.out + "\n" + self.err).splitlines() if line.strip()]
        return " ".join(lines[-4:])[-600:] or f"exit status {self.rc}"

    def require(self, failure: str) -> str:
        """The output of a command that must have succeeded. `failure` starts the error's message."""
        if not self.ok:
            raise NodeError(f"{failure}: {self.complaint}")
        return self.out


def _scratch_file() -> IO[bytes]:
    """A temporary file, in memory where Python can: a sick node's disk is often full, or has gone read-only."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("gpunode"), "w+b")
    import tempfile  # slow to import, and seldom needed

    return tempfile.TemporaryFile()


def _written(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _is_abandoned(staged: str) -> bool:
    writer = staged[: -len(STAGED)].rpartition(".")[2]
    return not writer.isdigit() or writer == str(os.getpid()) or not os.path.exists(f"/proc/{writer}")


def follow_links(path: str, link_target: Callable[[str], str]) -> str:
    """The path without links, or empty for a loop. `link_target` is empty for what is no link."""
    resolved, pending, links = "/", path.split("/")[::-1], 0
    while pending:
        candidate = posixpath.normpath(posixpath.join(resolved, pending.pop()))
        target = link_target(candidate)
        if not target:
            resolved = candidate
            continue
        links += 1
        if links > MAX_LINKS:
            return ""
        if target.startswith("/"):
            resolved = "/"
        pending.extend(target.split("/")[::-1])
    return resolved


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {**os.environ, "PATH": ":".join(SYSTEM_PATH), "LC_ALL": "C", **(extra or {})}


class Host:
    """A machine, or a mounted image of one. Paths are always as that machine sees them."""

    def __init__(self, root: str = "/") -> None:
        self.root = os.path.abspath(root).rstrip("/")
        self.live = not self.root
        # Path or program -> why it was not read, although it may be there. To callers it looks absent.
        self.unread: dict[str, OSError] = {}

    def _missed(self, path: str, error: Exception) -> None:
        # The kernel's files have many ways to say that a value does not apply.
        virtual = path.startswith(("/proc/", "/sys/", "/dev/"))
        if isinstance(error, PermissionError) or (
            isinstance(error, OSError) and not virtual and error.errno not in ABSENT
        ):
            self.unread[path] = error

    def resolve(self, path: str) -> str:
        """The path with every symbolic link followed inside the root; empty for a loop."""
        return follow_links(path, self._link_target)

    def _link_target(self, path: str) -> str:
        try:
            return os.readlink(self.root + path)
        except (OSError, ValueError):
            return ""

    def _real(self, path: str) -> str:
        if not self.root:
            return path
        resolved = self.resolve(path)
        return resolved and self.root + resolved

    def _entry(self, path: str) -> str:
        """Like _real, but a link at the end stays a link."""
        directory, name = posixpath.split(path)
        parent = self._real(directory)
        return parent and posixpath.join(parent, name)

    def stat(self, path: str) -> os.stat_result | None:
        try:
            return os.stat(self._real(path))
        except (OSError, ValueError) as error:
            self._missed(path, error)
            return None

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def is_directory(self, path: str) -> bool:
        found = self.stat(path)
        return found is not None and stat.S_ISDIR(found.st_mode)

    def may_use(self, path: str) -> bool:
        """Whether we may read and write it. For a device, the kernel also asks our cgroup. Nothing is opened."""
        return os.access(self._real(path), os.R_OK | os.W_OK)

    def mtime(self, path: str) -> float:
        found = self.stat(path)
        return found.st_mtime if found else 0.0

    def free_mib(self, path: str) -> int:
        disk = os.statvfs(self._real(path))
        return disk.f_bavail * disk.f_frsize >> 20

    def read_bytes(self, path: str, limit: int = MAX_READ) -> bytes | None:
        """Up to `limit` bytes; None unless this is a regular file that we may read."""
        found = self.stat(path)
        if not found or not stat.S_ISREG(found.st_mode):
            return None
        try:
            with open(self._real(path), "rb", buffering=0) as file:
                # In pieces: files under /proc/sys refuse a large read.
                data = bytearray()
                while len(data) < limit and (piece := file.read(min(READ_PIECE, limit - len(data)))):
                    data += piece
                return bytes(data)
        except OSError as error:
            self._missed(path, error)
            return None

    def read(self, path: str, limit: int = MAX_READ) -> str:
        return (self.read_bytes(path, limit) or b"").decode("utf-8-sig", "replace")

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        """Only these bytes, as of a device's registers. Fewer where the file ends, and none if it cannot be read."""
        try:
            with open(self._real(path), "rb", buffering=0) as file:
                return os.pread(file.fileno(), size, offset)
        except OSError as error:
            self._missed(path, error)
            return b""

    def read_end(self, path: str, limit: int) -> str:
        """The whole lines in the last `limit` bytes of a log, which may be very large."""
        found = self.stat(path)
        if not found or not stat.S_ISREG(found.st_mode) or found.st_size <= limit:
            return self.read(path, limit)
        try:
            with open(self._real(path), "rb") as file:
                file.seek(found.st_size - limit)
                return file.read(limit).partition(b"\n")[2].decode(errors="replace")
        except OSError as error:
            self._missed(path, error)
            return ""

    def readlink(self, path: str) -> str:
        try:
            return os.readlink(self._entry(path))
        except OSError as error:
            self._missed(path, error)
            return ""

    def names(self, directory: str, pattern: str = "*") -> list[str]:
        try:
            return sorted(fnmatch.filter(os.listdir(self._real(directory)), pattern))
        except OSError as error:
            self._missed(directory, error)
            return []

    def paths(self, directory: str, pattern: str = "*") -> list[str]:
        return [f"{directory}/{name}" for name in self.names(directory, pattern)]

    def which(self, program: str, directories: Sequence[str] = SYSTEM_PATH) -> str:
        return next((path for path in (f"{each}/{program}" for each in directories) if self.exists(path)), "")

    def run(
        self, argv: Sequence[str], timeout: float = 30, env: Mapping[str, str] | None = None, stdin: str = ""
    ) -> Result:
        """Run a program of the machine we are on, never of a mounted image."""
        result, program = self._run(argv, timeout, env, stdin), posixpath.basename(argv[0])
        # What root is refused is a fault of the machine's.
        refusal = REFUSAL.search(result.complaint) if not result.ok and os.geteuid() else None
        if refusal:
            self.unread[program] = PermissionError(errno.EACCES, refusal.group())
        return result

    def _run(self, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None, stdin: str) -> Result:
        # Files, not pipes: a daemon that the command leaves behind must not keep us reading.
        with _scratch_file() as out, _scratch_file() as err, _scratch_file() as given:
            given.write(stdin.encode())
            given.seek(0)
            try:
                # pylint: disable-next=ansible-bad-function  # the command runs without Ansible's run_command
                child = subprocess.Popen(
                    argv,
                    stdin=given if stdin else subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    env=environment(env),
                    start_new_session=True,
                )
            except OSError as error:
                return Result(NOT_RUN, err=f"cannot run {argv[0]}: {error.strerror}")
            # With a time-out, wait() polls, and oversleeps each command by up to as long again.
            waiter = threading.Thread(target=child.wait, daemon=True)
            waiter.start()
            try:
                waiter.join(timeout)
            finally:  # in its own session, the child does not get the terminal's Ctrl-C
                unfinished = child.returncode is None
                if unfinished:
                    # No wait after the kill: a process stuck in a sick GPU's driver never ends.
                    with contextlib.suppress(OSError):
                        os.killpg(child.pid, signal.SIGKILL)
            if unfinished:
                return Result(-signal.SIGKILL, "", f"no answer within {timeout:g} s", True, _written(out))
            return Result(child.returncode, _written(out), _written(err))

    def pipe(self, argv: Sequence[str], source: IO[bytes], read: Callable[[IO[bytes]], None], timeout: float) -> Result:
        """Run a filter on a file, and have `read` take its output as it comes. What it leaves is discarded."""
        try:
            # pylint: disable-next=ansible-bad-function  # the command runs without Ansible's run_command
            child = subprocess.Popen(
                argv, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment()
            )
        except OSError as error:
            return Result(NOT_RUN, err=f"cannot run {argv[0]}: {error.strerror}")
        timer = threading.Timer(timeout, child.kill)
        with child, cast(IO[bytes], child.stdout) as output:
            timer.start()
            try:
                read(output)
                while output.read(READ_PIECE):
                    pass
                child.wait()
            finally:
                timer.cancel()
                child.kill()
        if child.returncode == -signal.SIGKILL:
            return Result(child.returncode, err=f"{argv[0]} was killed, or took over {timeout:g} s", timed_out=True)
        return Result(child.returncode)

    def http_get(self, address: str, port: int, path: str, timeout: float) -> Result:
        """Fetch a page from a service of this machine, through no proxy."""
        from http.client import HTTPConnection, HTTPException  # slow to import, and seldom needed

        try:
            with contextlib.closing(HTTPConnection(address, port, timeout=timeout)) as connection:
                connection.request("GET", path)
                answer = connection.getresponse()
                text = answer.read(MAX_READ).decode(errors="replace")
        except (OSError, HTTPException) as error:
            return Result(1, err=str(error))
        return Result(0, text) if answer.status == HTTP_OK else Result(1, err=f"{answer.status} {answer.reason}")

    @contextlib.contextmanager
    def locked(self, path: str, holder: str) -> Iterator[None]:
        """Hold a lock file that names its holder, and remove it after. Raises BlockingIOError if another has it."""
        self.make_directory(posixpath.dirname(path))
        with open(os.open(self._entry(path), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb", 0) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            named = self.stat(path)
            if not named or not os.path.samestat(named, os.fstat(file.fileno())):
                raise BlockingIOError  # its last holder has just removed it
            try:
                with contextlib.suppress(OSError):  # a full /run only costs the name
                    file.truncate()
                    file.write(holder.encode())
                yield
            finally:
                self.remove(path)

    @contextlib.contextmanager
    def _staged(self, path: str) -> Iterator[str]:
        """A name beside `path` that no program reads and no other process writes. It then takes the place of `path`."""
        directory, name = posixpath.split(path)
        self.make_directory(directory)
        for leftover in filter(_is_abandoned, self.paths(directory, f".*{STAGED}")):
            self.remove(leftover)
        staged = f"{directory}/.{name}.{os.getpid()}{STAGED}"
        try:
            yield self._entry(staged)
            os.replace(self._entry(staged), self._entry(path))
        except OSError as error:
            with contextlib.suppress(OSError):
                self.remove(staged)
            raise OSError(error.errno, error.strerror, path) from error

    def make_directory(self, path: str) -> None:
        if path != "/" and not self.exists(path):
            self.make_directory(posixpath.dirname(path))
            umask = os.umask(0)  # a chmod afterwards would be lost with a run that is killed
            try:
                os.makedirs(self._entry(path), 0o755, exist_ok=True)
            finally:
                os.umask(umask)

    def write(self, path: str, data: bytes, mode: int = 0o644, owner: tuple[int, int] = (-1, -1)) -> None:
        """Replace the file atomically."""
        with self._staged(path) as new, open(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())

    def chmod(self, path: str, mode: int) -> None:
        os.chmod(self._real(path), mode)

    def symlink(self, path: str, target: str) -> None:
        with self._staged(path) as new:
            os.symlink(target, new)

    def mknod(self, path: str, major: int, minor: int, mode: int, owner: tuple[int, int]) -> None:
        """Make a device node, directly under its own name, by which SELinux labels it."""
        self.make_directory(posixpath.dirname(path))
        node = self._entry(path)
        try:
            self.remove(path)
        except IsADirectoryError:  # what `docker run -v` leaves where a node is missing
            os.rmdir(node)
        with contextlib.suppress(FileExistsError):  # NVIDIA's libraries may just have made it
            os.mknod(node, UNFINISHED_NODE, os.makedev(major, minor))
        os.chown(node, *owner)
        os.chmod(node, mode)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._entry(path))

    def remove_tree(self, path: str) -> None:
        """Remove a file, a link, or a directory with all that it holds. Links are not followed."""
        try:
            self.remove(path)
        except IsADirectoryError:
            import shutil  # slow to import, and seldom needed

            shutil.rmtree(self._entry(path))

    def empty(self, path: str) -> None:
        """Truncate the file in place: it keeps its owner and label, and its writer carries on."""
        with contextlib.suppress(FileNotFoundError):
            os.truncate(self._real(path), 0)

    def rewrite(self, path: str, data: bytes) -> None:
        """Change a small file in place, where it may be a mount point or have a label that a new file would lack."""
        with open(self._real(path), "r+b") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())

    def write_at(self, path: str, offset: int, data: bytes) -> None:
        """Write only these bytes, in one call, as to a device's register or a setting of the kernel."""
        with open(self._real(path), "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), data, offset)

    def overwrite(self, path: str) -> None:
        """Fill a regular file with zeros, since a snapshot of the disk also holds the blocks of deleted files."""
        with open(self._real(path), "r+b") as file:
            for left in range(os.fstat(file.fileno()).st_size, 0, -READ_PIECE):
                file.write(bytes(min(left, READ_PIECE)))
            file.flush()
            os.fsync(file.fileno())

    def terminate(self, pid: int, number: int = signal.SIGTERM) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
