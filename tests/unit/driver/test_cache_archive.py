import contextlib
import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.concerns.driver import module_archive
from plugins.module_utils.concerns.driver.module_archive import Archive, DamagedError, name_for
from tests.unit.driver.cache_entries import KEY, MODULES, NAME, entry


def read(data):
    archive = Archive(io.BytesIO(data), NAME)
    return {name: b"".join(archive.pieces(name)) for name in archive.manifest.files}


def repacked(members=(), compression=zipfile.ZIP_DEFLATED, **fields):
    """A sound zip, with these members and fields of the manifest replaced. None takes a member out."""
    with zipfile.ZipFile(io.BytesIO(entry())) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    found["entry.json"] = json.dumps({**json.loads(found["entry.json"]), **fields})
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in {**found, **dict(members)}.items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()


def test_an_entry_gives_back_its_modules():
    assert read(entry()) == read(repacked()) == MODULES


def test_the_name_of_a_stored_entry_stays():
    assert NAME == "nvidia-580.126.09-open-6.8.0-1029-aws-99469cc3c657a89b.zip"


@pytest.mark.parametrize("field", KEY)
def test_every_field_of_the_key_makes_another_name(field):
    assert name_for({**KEY, field: "other"}) != NAME


def test_a_key_cannot_name_a_path():
    name = name_for({**KEY, "kernel": "../../etc/x y\n" * 40})
    assert not set(name) & set("/ \n") and len(name) < 200


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "cannot be read"),
        (entry()[:-30], "cannot be read"),
        (entry({**KEY, "headers": "6.8.0-1029.32"}), "another kernel or driver"),
        (repacked(key=[]), "another kernel or driver"),
        (repacked(schema=2), "not of schema 1"),
        (repacked({"entry.json": "[]"}), "not of schema 1"),
        (repacked({"entry.json": "[" * 60000}), "cannot be read"),
        (repacked({"entry.json": None}), "no entry.json"),
        (repacked({"entry.json": " " * 70000}), "at most 64 KiB"),
        (repacked({"nvidia.ko": b"other code"}), "nvidia.ko does not have its checksum"),
        (repacked({"nvidia.ko": None}), "not those that entry.json lists"),
        (repacked({"nvidia-drm.ko": b""}), "not those that entry.json lists"),
        (repacked(compression=zipfile.ZIP_BZIP2), "deflate"),
        (entry(files={}), "not those that entry.json lists"),
        (entry(files={f"{each}.ko": b"" for each in range(17)}), "more than 16 files"),
        *((entry(files={name: b""}), "not a module's name") for name in ("../a.ko", "/a.ko", "a b.ko", "mok.key")),
        *((entry(dkms_name=name), "incomplete") for name in ("../nvidia", "a b", "nvidia\n", 3)),
        (entry(inputs="two words"), "incomplete"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_damage_is_named(data, cause):
    with pytest.raises(DamagedError, match=cause):
        read(data)


def test_both_sizes_are_limited_before_anything_is_unpacked(monkeypatch):
    monkeypatch.setattr(module_archive, "MAX_SIZE", 1 << 20)
    with pytest.raises(DamagedError, match="or 1 MiB"):
        Archive(io.BytesIO(entry(files={"nvidia.ko": bytes(2 << 20)})), NAME)
    with pytest.raises(DamagedError, match="larger than 1 MiB"):
        Archive(io.BytesIO(bytes(2 << 20)), NAME)


@given(st.integers(1, 255))
def test_no_changed_byte_gives_other_modules(flip):
    whole = entry()
    for at in range(flip % 8, len(whole), 8):
        with contextlib.suppress(DamagedError):
            assert read(whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :]) == MODULES
