"""`gpunode cuda-compat IMAGE` with an engine that exits 0 whatever it has printed."""

import io
import json
import os
import tarfile

import pytest

from plugins.module_utils.cli import main as cli
from tests.lab.layouts import COMPAT, HOST, Layout

ENGINE = """#!/bin/sh
case $1 in
  image) cat {0}/inspect ;;
  create) echo container ;;
  export) cat {0}/export ;;
  cp) tar -C {0}/root -c ".${{2#container:}}" ;;
esac
"""
DESCRIBED = json.dumps([{"Id": "sha256:1", "Config": {"Env": [f"LD_LIBRARY_PATH={COMPAT}"]}}])
BLOCK = tarfile.BLOCKSIZE


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    """The exit status and the output for an image that fails with error 803."""
    layout = Layout(tmp_path / "root").cuda("12.6", "560.35.05")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(layout.top, ".")
    (tmp_path / "docker").write_text(ENGINE.format(tmp_path))
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def run(damage=bytes, described=DESCRIBED):
        (tmp_path / "export").write_bytes(damage(packed.getvalue()))
        (tmp_path / "inspect").write_text(described)
        status = cli.main(["cuda-compat", "--engine", "docker", "--driver-version", HOST, "trainer"])
        return status, "".join(capsys.readouterr())

    return run


def test_a_whole_export_shows_the_fault(ask):
    status, said = ask()
    assert (status, "error 803" in said) == (2, True)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[: BLOCK + 100], id="cut inside a header"),
        pytest.param(lambda data: data[:BLOCK], id="cut between members"),
        pytest.param(lambda data: data[:BLOCK] + b"junk" + data[BLOCK + 4 :], id="changed header"),
        pytest.param(lambda data: data[:BLOCK] + bytes(2 * BLOCK) + data[3 * BLOCK :], id="zeroed headers"),
    ],
)
def test_a_damaged_export_gives_no_verdict(ask, damage):
    status, said = ask(damage)
    assert (status, "`docker export` failed: its archive is damaged" in said) == (3, True)


@pytest.mark.parametrize("described", ["", "Emulating the Docker CLI", "[]", "{}", "[null]", "[{}]"])
def test_an_image_that_is_not_described_gives_no_verdict(ask, described):
    status, said = ask(described=described)
    assert (status, "did not describe trainer in JSON" in said, "Traceback" in said) == (3, True, False)
