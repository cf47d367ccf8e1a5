"""The cells of the README's support table that no package source decides."""

import pytest

from plugins.module_utils.concerns.toolkit import packages
from plugins.module_utils.system.packages.catalog import platforms
from plugins.module_utils.system.packages.supported import system_of
from tests.unit.builders import changed
from tests.unit.driver_builders import VERSION, bare, installed, names, plan, spec_for
from tests.unit.toolkit.test_role_plan import package_config


@pytest.fixture(
    params=[(f"{each.id} {each.version}", cpu) for each in platforms.SYSTEMS for cpu in platforms.ARCHITECTURES],
    ids=" ".join,
)
def fresh(request):
    return bare(request.param[0], architecture=request.param[1])


def test_a_runfile_is_the_architectures_own_and_gets_headers(fresh):
    found = spec_for(fresh, source="runfile", version=VERSION)
    assert found.runfile.url.endswith(f"-Linux-{fresh.platform.architecture}-{VERSION}.run")
    assert {f"linux-headers-{fresh.kernels.boot}", "kernel-devel"}.intersection(names(found))


def test_an_existing_driver_is_kept(fresh):
    found = plan(changed(installed(record=False), platform=fresh.platform))
    assert (found.source, found.work) == ("existing", "")


def test_the_toolkit_has_a_repository(fresh):
    (text,) = packages.repositories(fresh, package_config()).files.values()
    folder = {"apt": "deb", "dnf": "rpm"}[system_of(fresh).package_manager]
    assert f"/stable/{folder}/" in text
