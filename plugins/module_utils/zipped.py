"""An importer for the archives that the command and Ansible's modules run from. Compiling is most of their time."""

from __future__ import annotations

import sys
import zipimport


class Importer(zipimport.zipimporter):
    """Compiles each module once. Python's own does so a second time, just to learn the file's name."""

    def get_filename(self, fullname: str) -> str:
        ending = "/__init__.py" if self.is_package(fullname) else ".py"
        return f"{self.archive}/{fullname.replace('.', '/')}{ending}"


def compile_once() -> None:
    """Uses the importer for all later imports from the archive that holds this file, if one does."""
    if not isinstance(__spec__.loader, zipimport.zipimporter):
        return
    inside = f"{__spec__.loader.archive}/"

    def importer(path: str) -> Importer:
        if not path.startswith(inside):
            raise ImportError
        return Importer(path)

    sys.path_hooks.insert(0, importer)
    for path in [each for each in sys.path_importer_cache if each.startswith(inside)]:
        del sys.path_importer_cache[path]
