"""What releases wrote and documented. See README.md here."""

import json
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/hosts.yml"))


def every(pattern):
    """The files of all releases that match."""
    found = [path for release in RELEASES for path in sorted(release.glob(pattern))]
    assert found, pattern
    return found


def title(path):
    return str(path.relative_to(Path(__file__).parent))


def load(path):
    return json.loads(path.read_text())


def lost(old, new, path=""):
    """The places where `new` lacks a value of `old`, or has another. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        new = {str(key): value for key, value in new.items()}
        gone = [f"{path}.{key} is gone" for key in old if key not in new]
        return gone + [each for key in old if key in new for each in lost(old[key], new[key], f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, (list, tuple)) and len(old) == len(new):
        return [each for index, pair in enumerate(zip(old, new)) for each in lost(*pair, f"{path}[{index}]")]
    same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{path} was {old!r:.80}, and is {new!r:.80}"]


def shape(document, path=""):
    """Each key of a JSON document, however deep, with the type of its value."""
    found = {f"{path}: {type(document).__name__}"}
    if isinstance(document, dict):
        found.update(*(shape(value, f"{path}.{key}") for key, value in document.items()))
    elif isinstance(document, list):
        found.update(*(shape(value, f"{path}[]") for value in document))
    return found
