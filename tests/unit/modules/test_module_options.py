"""Module options reach the kernel in a form that it accepts, or are refused."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.modules.plan import words

NAME = "nvidia_modules_options"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        *((each, "1") for each in ("yes", "On", "True", True, 1.0, "1.0", '"1"')),
        *((each, "0") for each in ("no", "OFF", False)),
        *((each, each) for each in ("0x1F", "0660", "-1", "2147483647")),
    ],
)
def test_a_number_is_written_as_one(given, written):
    assert words(NAME, {"NVreg_EnableMSI": given}) == [f"NVreg_EnableMSI={written}"]


@pytest.mark.parametrize("given", ["enabled", 1.5, "08", "1 2", "0xFFFFFFFF", 2**31])
def test_what_would_fail_the_load_is_refused(given):
    with pytest.raises(NodeError, match=f"{NAME}.NVreg_EnableMSI is"):
        words(NAME, {"NVreg_EnableMSI": given})


def test_text_stays_text():
    given = {"NVreg_RmNvlinkBandwidth": "OFF", "NVreg_TemporaryFilePath": "/var/tmp", "NVreg_Later": '"word"'}
    written = ['NVreg_Later="word"', "NVreg_RmNvlinkBandwidth=OFF", 'NVreg_TemporaryFilePath="/var/tmp"']
    assert words(NAME, given) == written
    assert words(NAME, " ".join(written)) == written
    with pytest.raises(NodeError, match="Put it in quotes"):
        words(NAME, {"NVreg_RmNvlinkBandwidth": False})


def test_options_may_be_written_as_in_modprobe_d():
    typed = ' NVreg_RestrictProfilingToAdminUsers=0  NVreg_RegistryDwords="A=1; B=2"\r\n'
    assert words(NAME, typed) == ['NVreg_RegistryDwords="A=1; B=2"', "NVreg_RestrictProfilingToAdminUsers=0"]


@pytest.mark.parametrize("given", ["options nvidia NVreg_A=1", "NVreg_A", ["NVreg_A=1"], 3])
def test_another_shape_is_refused_by_name(given):
    with pytest.raises(NodeError, match=f"{NAME} is .* but must be a mapping"):
        words(NAME, given)
