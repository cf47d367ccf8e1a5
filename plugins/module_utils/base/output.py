"""The command's two streams. Ansible allows no print() in this tree, since a module's output is its JSON."""

import sys


def say(*lines: str) -> None:
    sys.stdout.write("\n".join(lines) + "\n")


def complain(*lines: str) -> None:
    sys.stderr.write("\n".join(lines) + "\n")
