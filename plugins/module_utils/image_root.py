"""A container image as a root: from its layers on disk, or else from a container that is never started."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import shutil
import subprocess
import tarfile
import tempfile
import threading
import time
from dataclasses import dataclass
from typing import IO, Any, Iterator

from .errors import NodeError
from .host import Host
from .probes.text import fields
from .roots import DIRECTORY, FILE, LINK, SPECIAL, Directory, Entry, Layers, Root

ENGINES = ("docker", "podman")
LABEL = "gpunode.cuda-compat"
ANSWER_TIMEOUT, EXPORT_TIMEOUT = 120, 1800
CAP_SYS_ADMIN = 1 << 21
BUFFER = 1 << 16
MAX_ENTRIES = 5_000_000
MAX_COPIES, MAX_COPIED = 500, 2 << 30


@dataclass(frozen=True)
class Image:
    engine: str
    id: str
    architecture: str
    env: tuple[str, ...]
    working_directory: str
    command: tuple[str, ...]
    layers: tuple[str, ...]  # of Docker's overlay2, topmost first


def _image(program: str, described: dict[str, Any]) -> Image:
    config, store = described.get("Config") or {}, described.get("GraphDriver") or {}
    places = store["Data"] if store.get("Name") == "overlay2" else {}
    return Image(
        engine=program,
        id=described["Id"],
        architecture=described.get("Architecture", ""),
        env=tuple(config.get("Env") or ()),
        working_directory=config.get("WorkingDir") or "/",
        command=(*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())),
        layers=tuple(filter(None, (places.get("UpperDir"), *places.get("LowerDir", "").split(":")))),
    )


def find(host: Host, name: str, engine: str = "") -> Image:
    """From the first engine that has it. Nothing is pulled."""
    wanted = [engine] if engine else ENGINES
    search = os.pathsep.join((os.environ.get("PATH", os.defpath), "/usr/local/bin", "/snap/bin"))
    complaints = []
    for program in filter(None, (shutil.which(each, path=search) for each in wanted)):
        result = host.run([program, "image", "inspect", "--", name], ANSWER_TIMEOUT)
        if result.ok:
            try:
                return _image(program, json.loads(result.out)[0])
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise NodeError(
                    f"`{posixpath.basename(program)} image inspect` did not describe {name} in JSON. "
                    "Name another engine with --engine, or unpack the image and use --rootfs."
                ) from error
        complaints.append(f"{posixpath.basename(program)}: {' '.join(result.err.split())[-400:]}")
    if not complaints:
        raise NodeError(f"Reading an image needs {' or '.join(wanted)}. Without one, use --rootfs or --pid.")
    raise NodeError(f"Cannot read the image {name} ({'; '.join(complaints)}). It must be here already: none is pulled.")


def _entry(member: tarfile.TarInfo) -> Entry:
    if member.issym():
        return Entry(LINK, target=member.linkname)
    return Entry(DIRECTORY if member.isdir() else FILE if member.isreg() else SPECIAL, member.size)


def _absolute(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


class StrictHeader(tarfile.TarInfo):
    """A header that cannot be damaged unnoticed. `tarfile` takes any bad one after the first for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Any:  # pylint: disable=arguments-renamed
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            # The true end is a header of zeros, with nothing but zeros after it.
            if not isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise tarfile.ReadError(f"its archive is damaged or cut short ({error})") from error
            if any(block.strip(b"\0") for block in iter(lambda: archive.fileobj.read(BUFFER), b"")):
                raise tarfile.ReadError("its archive is damaged (data after an empty header)") from error
            raise


class Exported(Root):
    """Names come from one pass over `export`, and the few files that matter from `cp`. Nothing is unpacked."""

    def __init__(self, engine: str, container: str, spool: IO[bytes]) -> None:
        super().__init__()
        self._engine, self._container, self._spool = engine, container, spool
        self._listing: dict[str, dict[str, Entry]] = {}
        self._copied: dict[str, tuple[int, int]] = {}
        with self._archive(EXPORT_TIMEOUT, "export", container) as archive:
            for count, member in enumerate(iter(archive.next, None)):
                if count >= MAX_ENTRIES:
                    raise NodeError(f"The image has more than {MAX_ENTRIES} files, which is the limit.")
                directory, name = posixpath.split(_absolute(member.name))
                entry = self.entry(_absolute(member.linkname)) if member.islnk() else _entry(member)
                if name and entry:
                    self._listing.setdefault(directory, {})[name] = entry
                archive.members.clear()  # type: ignore[attr-defined]

    @contextlib.contextmanager
    def _archive(self, timeout: int, *arguments: str) -> Iterator[tarfile.TarFile]:
        with tempfile.TemporaryFile() as err:
            argv = [self._engine, *arguments]
            # pylint: disable-next=ansible-bad-function  # the command runs without Ansible's run_command
            with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=err) as child:
                timer, deadline = threading.Timer(timeout, child.kill), time.monotonic() + timeout
                timer.start()
                try:
                    with tarfile.open(fileobj=child.stdout, mode="r|", bufsize=BUFFER, tarinfo=StrictHeader) as archive:
                        yield archive
                    child.communicate()
                    failure = f"exit status {child.returncode}" if child.returncode else ""
                except tarfile.TarError as error:
                    failure = str(error)
                finally:
                    late = time.monotonic() >= deadline
                    timer.cancel()
                    child.kill()
            if failure:
                err.seek(0)
                said = " ".join(err.read(2000).decode(errors="replace").split())
                cause = said or (f"no end within {timeout} s" if late else failure)
                raise NodeError(f"`{posixpath.basename(self._engine)} {arguments[0]}` failed: {cause}")

    def entry(self, path: str) -> Entry | None:
        directory, name = posixpath.split(path)
        return self._listing.get(directory, {}).get(name) if name else Entry(DIRECTORY)

    def children(self, directory: str) -> list[str]:
        return list(self._listing.get(directory, ()))

    def _copy(self, file: str) -> tuple[int, int]:
        start = self._spool.seek(0, os.SEEK_END)
        if len(self._copied) >= MAX_COPIES or start + (self.entry(file) or Entry(FILE)).size > MAX_COPIED:
            raise NodeError(f"The library search reads more than {MAX_COPIES} files or {MAX_COPIED >> 30} GiB.")
        with self._archive(ANSWER_TIMEOUT, "cp", f"{self._container}:{file}", "-") as archive:
            member = archive.next()
            content: Any = archive.extractfile(member) if member and member.isreg() else None
            if content:
                shutil.copyfileobj(content, self._spool)
        return start, self._spool.tell() - start

    def piece(self, file: str, offset: int, size: int) -> bytes:
        if file not in self._copied:
            self._copied[file] = self._copy(file)
        start, length = self._copied[file]
        self._spool.seek(start + min(offset, length))
        return self._spool.read(max(0, min(size, length - offset)))


def _layers_tell_all(host: Host, image: Image) -> bool:
    """They are on this machine, we may read overlayfs's marks, and the kernel leaves no marks but the plain ones."""
    capabilities = int(fields(host.read("/proc/self/status")).get("CapEff", "0"), 16)
    plain = not any("Y" in host.read(f"/sys/module/overlay/parameters/{each}") for each in ("redirect_dir", "metacopy"))
    return bool(image.layers and capabilities & CAP_SYS_ADMIN) and plain and all(map(host.exists, image.layers))


@contextlib.contextmanager
def opened(host: Host, image: Image) -> Iterator[Root]:
    if _layers_tell_all(host, image):
        yield Layers([Directory(each) for each in image.layers])
        return
    options = ("--network=none", f"--label={LABEL}", "--entrypoint=/never-started")
    created = host.run([image.engine, "create", *options, image.id], ANSWER_TIMEOUT)
    if not created.ok or not created.out.strip():
        raise NodeError(f"Cannot create a container to read the image from: {created.complaint}")
    container = created.out.split()[-1]
    try:
        with tempfile.TemporaryFile() as spool:
            yield Exported(image.engine, container, spool)
    finally:
        host.run([image.engine, "rm", "--volumes", container], ANSWER_TIMEOUT)
