"""An entry of the module cache: a zip of unsigned modules, with `entry.json` to say what they are."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
import zipfile
import zlib
from dataclasses import asdict, dataclass
from typing import IO, Any, Iterable, Iterator, Mapping

SCHEMA = 1
MANIFEST = "entry.json"
MAX_SIZE = 1 << 30  # of an archive, and of all that it holds
MAX_MANIFEST = 64 << 10
MAX_FILES = 16
PIECE = 1 << 20
# These become paths and words of a shell on the node.
FILE_NAME = r"\w[\w-]{0,63}\.ko|Module\.symvers"
DKMS_NAME = r"\w[\w.+-]{0,63}"
SHA256 = "[0-9a-f]{64}"
NAMED_FIELDS = ("version", "module_type", "kernel")  # the fields of a key that its name shows

Key = Mapping[str, Any]


class DamagedError(Exception):
    """Says what is wrong with an entry."""


@dataclass(frozen=True)
class Manifest:
    key: Key
    dkms_name: str
    inputs: str  # the SHA-256 of the sources and the kernel's configuration that the builder had
    files: dict[str, str]  # name -> SHA-256


def name_for(key: Key) -> str:
    """An entry's file name. The digest stands for the whole key, and keeps the schemas apart."""
    digest = hashlib.sha256(json.dumps([SCHEMA, key], sort_keys=True).encode()).hexdigest()[:16]
    named = "-".join(str(key[field]) for field in NAMED_FIELDS)
    return f"nvidia-{re.sub('[^A-Za-z0-9.+-]', '_', named)[:160]}-{digest}.zip"


def write(file: IO[bytes], key: Key, dkms_name: str, inputs: str, files: Iterable[tuple[str, bytes]]) -> None:
    checksums = {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files:
            archive.writestr(name, data)
            checksums[name] = hashlib.sha256(data).hexdigest()
        manifest = Manifest(key, dkms_name, inputs, checksums)
        archive.writestr(MANIFEST, json.dumps({"schema": SCHEMA, **asdict(manifest)}, indent=2) + "\n")


def _is(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None


def _manifest(archive: zipfile.ZipFile, name: str) -> Manifest:
    members = {each.filename: each for each in archive.infolist()}
    if MANIFEST not in members or members[MANIFEST].file_size > MAX_MANIFEST:
        raise DamagedError(f"it has no {MANIFEST} of at most {MAX_MANIFEST >> 10} KiB")
    if len(members) > MAX_FILES + 1 or sum(each.file_size for each in members.values()) > MAX_SIZE:
        raise DamagedError(f"it holds more than {MAX_FILES} files or {MAX_SIZE >> 20} MiB")
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members.values()):
        raise DamagedError("it is not compressed with deflate")  # zipfile unpacks the others without a bound
    with archive.open(MANIFEST) as file:
        found = json.loads(file.read(MAX_MANIFEST))
    if not isinstance(found, dict) or found.get("schema") != SCHEMA:
        raise DamagedError(f"its {MANIFEST} is not of schema {SCHEMA}")
    key = found.get("key")
    if not (isinstance(key, dict) and key.keys() >= set(NAMED_FIELDS) and name_for(key) == name):
        raise DamagedError("it was built for another kernel or driver")
    files = found.get("files")
    if not (_is(DKMS_NAME, found.get("dkms_name")) and _is(SHA256, found.get("inputs")) and isinstance(files, dict)):
        raise DamagedError(f"its {MANIFEST} is incomplete")
    if strange := [each for each in members if each != MANIFEST and not _is(FILE_NAME, each)]:
        raise DamagedError(f"it holds {strange[0][:80]!r}, which is not a module's name")
    if not files or set(files) != set(members) - {MANIFEST}:
        raise DamagedError(f"its files are not those that {MANIFEST} lists")
    return Manifest(key, found["dkms_name"], found["inputs"], files)


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError, OSError) as error:
        raise DamagedError(f"it cannot be read: {error}") from error


class Archive:
    """An entry, opened. Raises DamagedError unless it is whole and its key gives this name."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        with _as_damage():
            if file.seek(0, 2) > MAX_SIZE:
                raise DamagedError(f"it is larger than {MAX_SIZE >> 20} MiB")
            self._zip = zipfile.ZipFile(file)
            self.manifest = _manifest(self._zip, name)

    def pieces(self, name: str) -> Iterator[bytes]:
        """A member's content. A wrong checksum shows only after the last piece."""
        digest = hashlib.sha256()
        with _as_damage(), self._zip.open(name) as member:
            while piece := member.read(PIECE):
                digest.update(piece)
                yield piece
        if digest.hexdigest() != self.manifest.files[name]:
            raise DamagedError(f"{name} does not have its checksum")

    def verify(self) -> None:
        for name in self.manifest.files:
            for __ in self.pieces(name):
                pass
