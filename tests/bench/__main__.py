"""python -m tests.bench [NAME...], inside the lab: runs the benchmarks, and exits 1 if one misses its target.

A benchmark is a module of this package with a function `main`, which returns whether its targets were met.
"""

import argparse
import importlib
import pkgutil
import sys
from pathlib import Path

from tests.lab import nodes
from tests.lab.shell import LabError


def main():
    modules = (each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.name != "__main__")
    loaded = {name: importlib.import_module(f"tests.bench.{name}") for name in modules}
    benchmarks = {name: module for name, module in loaded.items() if hasattr(module, "main")}
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(benchmarks)}; by default all")
    names = parser.parse_args().names or list(benchmarks)
    if unknown := [name for name in names if name not in benchmarks]:
        parser.error(f"there is no benchmark {unknown[0]}. Use: {', '.join(benchmarks)}")
    sys.stdout.reconfigure(line_buffering=True)
    missed = []
    for name in names:
        print(f"\n== {name}: {benchmarks[name].__doc__.splitlines()[0]}")
        try:
            if not benchmarks[name].main():
                missed.append(name)
            nodes.remove()
        except LabError as error:
            return f"{name}: {error}"
    return f"\nMissed a target: {', '.join(missed)}" if missed else 0


sys.exit(main())
