from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.concerns.driver import builds
from plugins.module_utils.concerns.driver.builds import Build
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.system.packages.transactions import Outcome, Transaction
from tests.unit.builders import changed, kernel, kernels
from tests.unit.driver.cache_entries import SOURCES, TYPED_KEY
from tests.unit.driver_builders import AWS, B200, V100, VERSION, bare, installed, spec_for

OLD, NEW = "6.8.0-1021-aws", "6.8.0-1031-aws"
HEADERS = {f"linux-headers-{AWS}": "6.8.0-1029.31"}
FIRST = {**SOURCES, **HEADERS, "libnvidia-compute-580": f"{VERSION}-1ubuntu1", "dkms": "3.2.2"}
BOTH = {"image": True, "target_gpus": [V100, B200]}


def expected(state, installs=FIRST, ofed=None, precompiled=False, **given):
    planned = Transaction(VERSION, tuple(installs.items()), precompiled=precompiled)
    return builds.expected(state, spec_for(state, **given), planned, Outcome(installs), ofed or {})


def with_driver():
    return installed(**{name: Package(version) for name, version in HEADERS.items()})


def test_a_first_driver_is_known_by_the_packages_that_will_be_installed():
    assert expected(bare()) == [Build(TYPED_KEY, certain=True)]
    assert expected(bare(), ofed={AWS: "abc"})[0].key == replace(TYPED_KEY, ofed="abc")


def test_a_lost_module_has_the_key_of_the_first_install():
    lost = changed(with_driver(), kernels=kernels(kernel(AWS, None)))
    assert expected(lost, {}) == [Build(TYPED_KEY, certain=True)]


def test_an_epoch_makes_no_difference():
    state = bare("rocky 9.6")
    shown, hidden = (expected(state, {"kmod-nvidia-open-dkms": f"{epoch}{VERSION}-1.el9"}) for epoch in ("3:", ""))
    assert shown == hidden != []


def test_nothing_is_built_for_other_packages_precompiled_modules_or_a_runfile():
    assert expected(with_driver(), {"libnvidia-gl-580": f"{VERSION}-1ubuntu1"}, graphics=True) == []
    assert expected(bare(), precompiled=True) == []
    assert expected(bare(), source="runfile", version=VERSION) == []


def test_a_new_signing_key_takes_a_build():
    assert len(expected(with_driver(), {}, signing_key="/k", signing_certificate="/c")) == 1


def test_nodes_wait_for_a_kernel_that_the_headers_bring_but_not_for_an_idle_one():
    state = changed(bare(), kernels=replace(kernels(kernel(OLD, None), kernel(AWS, None)), running=AWS))
    brought = {f"linux-{part}-{NEW}": "6.8.0-1031.33" for part in ("image", "headers")}
    found = expected(state, {**FIRST, **brought, "linux-headers-6.8.0-1031": "6.8.0-1031.33"})
    assert [(each.key.kernel, each.certain) for each in found] == [(AWS, True), (NEW, True), (OLD, False)]


def test_both_module_types_are_two_builds_and_the_second_is_not_a_proprietary_nodes():
    first, second = (each.key for each in expected(bare(), **BOTH))
    assert (first, second) == (TYPED_KEY, replace(TYPED_KEY, module_type="proprietary"))
    (only,) = expected(bare(), {**HEADERS, "nvidia-dkms-580": f"{VERSION}-1ubuntu1"}, module_type="proprietary")
    assert only.key != second


def test_the_guess_is_the_newest_build_that_fits_the_facts():
    older = replace(TYPED_KEY, version="580.105.08")
    second = replace(TYPED_KEY, module_type="proprietary")
    only = replace(second, packages={"nvidia-dkms-580": f"{VERSION}-1ubuntu1"})
    others = {"version": "595.71.05", "system": "ubuntu 22.04", "architecture": "aarch64", "kernel": NEW}
    known = [TYPED_KEY, only, second, older, *(replace(TYPED_KEY, **{field: each}) for field, each in others.items())]

    def guess(state, **given):
        return builds.likely(state, spec_for(state, **given), known)

    assert guess(bare()) == [TYPED_KEY]
    assert guess(bare(), version="580.105.08") == [older]
    assert guess(bare(), module_type="proprietary") == [only]
    assert guess(bare(), **BOTH) == [TYPED_KEY, second]
    assert guess(with_driver()) == guess(bare(), source="runfile", version=VERSION) == []


@given(st.binary().map(lambda each: each + b"\0"), st.lists(st.binary(), max_size=3))
def test_every_signature_is_taken_off(module, signatures):
    trailers = (
        each + b"\0\0\2" + bytes(5) + len(each).to_bytes(4, "big") + builds.SIGNATURE_END for each in signatures
    )
    assert builds.unsigned(module + b"".join(trailers)) == module


@pytest.mark.parametrize("before", [b"", b"\xff" * 12])
def test_a_signature_longer_than_the_file_leaves_nothing(before):
    assert builds.unsigned(before + builds.SIGNATURE_END) == b""
