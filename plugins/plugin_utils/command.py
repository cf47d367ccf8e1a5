"""Zips the core into the `gpunode` command. The same sources always give the same bytes."""

import io
import sys
import zipfile
from pathlib import Path

CORE = Path(__file__).parents[1] / "module_utils"
# Any Python can read this much.
MAIN = b"""import sys

if sys.version_info < (3, 8):
    sys.stderr.write("gpunode needs Python 3.8 or later, and %s is older.\\n" % sys.executable)
    sys.exit(3)

from gpunode.cli import bytecode

bytecode.prepare(sys.path[0], sys.argv[1:3])

from gpunode.cli.main import main

sys.exit(main())
"""


def build() -> bytes:
    members = {f"gpunode/{path.relative_to(CORE).as_posix()}": path.read_bytes() for path in CORE.rglob("*.py")}
    archive = io.BytesIO()
    # Stored, since compressors differ between controllers.
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, data in sorted({**members, "__main__.py": MAIN}.items()):
            zipped.writestr(zipfile.ZipInfo(name), data)
    # The archive counts its offsets from its own start, so a node can be given another first line.
    return b"#!/usr/bin/env python3\n" + archive.getvalue()


if __name__ == "__main__":
    sys.stdout.buffer.write(build())
