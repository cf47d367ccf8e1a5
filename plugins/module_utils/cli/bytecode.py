"""Keeps the command's bytecode, since Python compiles an archive anew at every start.

The file is only a cache: a hash, the size of the index, the index, and then each module's code. The hash covers the
index and the archive, and is keyed by Python's version. The index has a hash for each module, so a start reads only
what it imports. Whatever does not agree with its hash is passed over.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import marshal
import os
import sys
import zipimport
from importlib.machinery import ModuleSpec
from importlib.util import source_hash
from io import BufferedReader
from types import CodeType, ModuleType

from ..base.layout import BYTECODE, COMMAND

HASH_SIZE, HEADER_SIZE = 8, 12
# The record that ends a zip file, and where in it the size of the directory is.
END_RECORD, DIRECTORY_SIZE = 22, slice(12, 16)
# The roles run the first when they install the command. The second starts every boot.
MAY_STORE = (["boot", "compile"], ["boot", "detect"])


def _identity(archive: BufferedReader) -> bytes:
    """The archive's path and its directory, which has the checksum of every file."""
    archive.seek(-END_RECORD, os.SEEK_END)
    size = int.from_bytes(archive.read()[DIRECTORY_SIZE], "little")
    archive.seek(-END_RECORD - size, os.SEEK_END)
    return os.fsencode(archive.name) + archive.read()


class Importer:
    """Imports the modules that the cache has. It has none if it is missing or of another command."""

    def __init__(self, archive: str, cache: str) -> None:
        self._archive = archive
        self.index: dict[str, tuple[int, int, bytes]] = {}  # a module -> its code's offset, size and hash
        with contextlib.suppress(OSError), open(archive, "rb") as program:
            self._file = os.open(cache, os.O_RDONLY)
            header = os.read(self._file, HEADER_SIZE)
            size = min(int.from_bytes(header[HASH_SIZE:], "little"), os.fstat(self._file).st_size)
            index, self._start = os.read(self._file, size), HEADER_SIZE + size
            if header[:HASH_SIZE] == source_hash(_identity(program) + index):
                self.index = marshal.loads(index)

    def read(self, name: str) -> bytes:
        """The module's marshalled code, or nothing."""
        with contextlib.suppress(KeyError, OSError):
            offset, size, expected = self.index[name]
            if source_hash(data := os.pread(self._file, size, self._start + offset)) == expected:
                return data
        return b""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (data := self.read(name)):
            return None
        code: CodeType = marshal.loads(data)
        spec = ModuleSpec(name, self, origin=code.co_filename, loader_state=code)  # type: ignore[arg-type]
        spec.has_location = True
        if code.co_filename.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(code.co_filename)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        exec(vars(module)["__spec__"].loader_state, vars(module))

    def get_source(self, name: str) -> str | None:
        """For tracebacks and `inspect`."""
        return zipimport.zipimporter(os.path.join(self._archive, *name.split(".")[:-1])).get_source(name)


def _store(archive: str, cache: str) -> None:
    import zipfile  # these here, to spare the starts that follow

    from ..base.host import Host

    index, code = {}, bytearray()
    with open(archive, "rb") as program, zipfile.ZipFile(program) as opened:
        identity = _identity(program)
        for file in (each for each in opened.namelist() if "/" in each):
            data = marshal.dumps(compile(opened.read(file), f"{archive}/{file}", "exec", dont_inherit=True, optimize=0))
            name = file[: -len(".py")].replace("/__init__", "").replace("/", ".")
            index[name] = (len(code), len(data), source_hash(data))
            code += data
    listed = marshal.dumps(index)
    size = len(listed).to_bytes(HEADER_SIZE - HASH_SIZE, "little")
    Host().write(cache, source_hash(identity + listed) + size + listed + code)


def use(archive: str, cache: str, may_store: bool) -> None:
    """Imports from the cache from now on. A failure to write it only makes the command slower, and is passed over."""
    importer = Importer(archive, cache)
    if not importer.index:
        from .. import zipped

        zipped.compile_once()
    may_store = may_store and os.access(os.path.dirname(cache), os.W_OK)
    if may_store and not (importer.index and all(map(importer.read, importer.index))):
        with contextlib.suppress(OSError):
            _store(archive, cache)
            importer = Importer(archive, cache)
    sys.meta_path.insert(0, importer)


def prepare(archive: str, command: list[str]) -> None:
    """Sets up a quick start. Only the installed command writes the cache, and only in the steps of `MAY_STORE`."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # or the exit would search every class for garbage
    use(archive, BYTECODE, archive == COMMAND and command in MAY_STORE)
