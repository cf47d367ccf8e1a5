"""Keeps the command's bytecode, since Python compiles an archive anew at every start.

The file is only a cache. It starts with a hash of itself and the archive, keyed by Python's version, and is passed
over unless that agrees.
"""

from __future__ import annotations

import contextlib
import gc
import marshal
import os
from importlib.util import source_hash
from types import ModuleType

from .. import zipped
from ..base.layout import BYTECODE, COMMAND

HASH_SIZE = 8
# The roles run the first when they install the command. The second starts every boot.
MAY_STORE = (["boot", "compile"], ["boot", "detect"])

# A module's file -> its marshalled code.
_CODE: dict[str, bytes] = {}


class Importer(zipped.Importer):
    def create_module(self, spec: object) -> None:
        pass  # before Python 3.10, a zipimporter has neither this method nor the next

    def exec_module(self, module: ModuleType) -> None:
        stored = _CODE.get(self.get_filename(module.__name__))
        exec(marshal.loads(stored) if stored else self.get_code(module.__name__), vars(module))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _stored(archive: str, cache: str) -> dict[str, bytes]:
    with contextlib.suppress(OSError):
        kept = _read(cache)
        if kept[:HASH_SIZE] == source_hash(_read(archive) + kept[HASH_SIZE:]):
            return dict(marshal.loads(kept[HASH_SIZE:]))
    return {}


def _store(archive: str, cache: str) -> None:
    import io  # these here, to spare the starts that follow
    import zipfile

    from ..base.host import Host

    program = _read(archive)
    with zipfile.ZipFile(io.BytesIO(program)) as opened:
        for name in opened.namelist():
            path = f"{archive}/{name}"
            _CODE[path] = marshal.dumps(compile(opened.read(name), path, "exec", dont_inherit=True, optimize=0))
    code = marshal.dumps(_CODE)
    Host().write(cache, source_hash(program + code) + code)


def use(archive: str, cache: str, may_store: bool) -> None:
    """Imports from the cache from now on. A failure to write it only makes the command slower, and is passed over."""
    _CODE.update(_stored(archive, cache))
    zipped.compile_once(Importer)
    if may_store and not _CODE and os.access(os.path.dirname(cache), os.W_OK):
        with contextlib.suppress(OSError):
            _store(archive, cache)


def prepare(archive: str, command: list[str]) -> None:
    """Sets up a quick start. Only the installed command writes the cache, and only in the steps of `MAY_STORE`."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    use(archive, BYTECODE, archive == COMMAND and command in MAY_STORE)
