"""nvidia-smi's XML: real captures where they are at hand, and small reports of the same shapes."""

import pytest

from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.mig import probe as mig
from plugins.module_utils.concerns.mig.state import Board
from plugins.module_utils.system.gpus.probe import smi
from plugins.module_utils.system.gpus.state import Condition, Smi, SmiGpu
from tests.unit.builders import CHECKOUT, HEALTHY, changed

CAPTURES = CHECKOUT.parent / "shared/data/nvidia-smi/xml"
needs_captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason="no captures in ../shared/data/nvidia-smi/xml")
# GPU count, driver, CUDA, and the first GPU's name, address and persistence.
EXPECTED = {
    "a100-sxm4-v12": (1, "535.54.03", "12.2", "NVIDIA A100-SXM4-80GB", "0000:01:00.0", False),
    "a10g": (1, "515.105.01", "11.7", "NVIDIA A10G", "0000:00:1e.0", False),
    "gtx-1070-ti": (1, "", "", "GeForce GTX 1070 Ti", "0000:01:00.0", None),
    "gtx-1660-ti": (1, "418.43", "10.1", "Graphics Device", "0000:43:00.0", False),
    "quadro-p2000-v12": (1, "525.125.06", "12.0", "Quadro P2000", "0000:17:00.0", True),
    "quadro-p400": (1, "418.43", "10.1", "Quadro P400", "0000:43:00.0", False),
    "qx-a100": (1, "570.148.08", "12.8", "NVIDIA A100-SXM4-40GB", "0000:06:00.0", True),
    "qx-b200": (8, "580.105.08", "13.0", "NVIDIA B200", "0000:8f:00.0", False),
    "qx-gb200": (4, "580.173.02", "13.0", "NVIDIA GB200", "0000:29:00.0", True),
    "qx-h100": (8, "580.105.08", "13.0", "NVIDIA H100 80GB HBM3", "0000:53:00.0", True),
    "qx-t4": (1, "595.91.07", "13.2", "Tesla T4", "0000:00:1e.0", True),
    "rtx-3060-v12": (1, "570.124.04", "12.8", "NVIDIA GeForce RTX 3060", "0000:2d:00.0", True),
    "rtx-3080-v13": (1, "595.58.03", "13.2", "NVIDIA GeForce RTX 3080", "0000:0c:00.0", False),
    "rtx-3090-v12": (1, "525.147.05", "12.0", "NVIDIA GeForce RTX 3090", "0000:00:10.0", True),
    "tesla-t4": (1, "515.105.01", "11.7", "Tesla T4", "0000:00:1e.0", False),
}


def report(body):
    prologue = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
    return f"{prologue}<nvidia_smi_log>{body}</nvidia_smi_log>\n"


WHOLE = report("""
<driver_version>570.169</driver_version><attached_gpus>4</attached_gpus>
<gpu id="00000008:0A:00.0">
  <product_name>NVIDIA A100</product_name><uuid>GPU-1</uuid><minor_number>2</minor_number>
  <persistence_mode>Enabled</persistence_mode><compute_mode>Default</compute_mode>
  <mig_mode><current_mig>Enabled</current_mig><pending_mig>Disabled</pending_mig></mig_mode>
  <mig_devices><mig_device><fb_memory_usage><total>9728 MiB</total></fb_memory_usage></mig_device></mig_devices>
  <fb_memory_usage><total>81920 MiB</total></fb_memory_usage>
</gpu>""")


@needs_captures
@pytest.mark.parametrize("name", EXPECTED)
def test_a_capture(name):
    found = smi.parse((CAPTURES / f"{name}.xml").read_text("utf-8"))
    first = found.gpus[0]
    count = len({gpu.address for gpu in found.gpus})
    assert (count, found.driver_version, found.cuda_version, first.name, first.address, first.persistence) == EXPECTED[
        name
    ]
    registered = ("Completed", "Success") if name in ("qx-h100", "qx-b200", "qx-gb200") else ("", "")
    assert {(gpu.fabric_state, gpu.fabric_status) for gpu in found.gpus} == {registered}


@needs_captures
def test_every_capture_has_expected_values():
    assert {file.stem for file in CAPTURES.glob("*.xml")} == set(EXPECTED)


def test_a_gpu_with_mig_devices_reports_its_own_values():
    condition = Condition(pending_mig=False, mig_devices=1)
    gpu = SmiGpu("0008:0a:00.0", "NVIDIA A100", "GPU-1", 2, 81920, True, True, "Default", condition=condition)
    assert smi.parse(WHOLE) == Smi("ok", driver_version="570.169", gpus=(gpu,))


@pytest.mark.parametrize(
    "body",
    [
        "",
        "<minor_number>N/A</minor_number><uuid>N/A</uuid><mig_mode><current_mig>N/A</current_mig></mig_mode>",
        "<compute_mode>Requested functionality has been deprecated</compute_mode>",
        "<persistence_mode>Unknown Error</persistence_mode>",
        "<fb_memory_usage><total>Unknown Error</total></fb_memory_usage>",
    ],
)
def test_what_is_not_reported_stays_unknown(body):
    assert smi.parse(report(f'<gpu id="00000000:00:1E.0">{body}</gpu>')).gpus == (SmiGpu("0000:00:1e.0"),)


def test_renamed_version_elements():
    found = smi.parse(
        report(
            "<driver_version>Deprecated</driver_version><kmd_version>610.57.04</kmd_version>"
            "<cuda_umd_version>13.3</cuda_umd_version>"
        )
    )
    assert (found.driver_version, found.cuda_version) == ("610.57.04", "13.3")


@pytest.mark.parametrize("text", ["", "No devices were found\n", WHOLE[:300], WHOLE[:-5]], ids=range(4))
def test_a_broken_report_is_a_failure(text):
    found = smi.parse(text)
    assert (found.status, found.gpus) == ("failed", ())
    assert "XML" in found.error


@pytest.mark.parametrize(
    ("result", "status", "error"),
    [
        (Result(0, WHOLE), "ok", ""),
        (Result(14, WHOLE), "ok", ""),
        (Result(18, "Driver/library version mismatch\n"), "failed", "Driver/library version mismatch"),
        (Result(-9, err="no answer", timed_out=True), "timed_out", "no answer"),
    ],
)
def test_how_nvidia_smi_ended(live, result, status, error):
    live.answer("nvidia-smi -q -x", result)
    found = smi.probe(live, HEALTHY.driver, 7)
    assert (found.status, found.error) == (status, error)
    assert [call.timeout for call in live.calls] == [7]


@pytest.mark.parametrize(("is_live", "driver"), [(False, {}), (True, {"loaded_modules": ()}), (True, {"programs": {}})])
def test_it_is_not_run_from_an_image_or_without_the_module(live, is_live, driver):
    live.live = is_live
    assert smi.probe(live, changed(HEALTHY.driver, **driver), 7).status == "not_run"
    assert live.calls == []


def test_under_another_root_it_gets_that_roots_libraries(live):
    smi.probe(live, changed(HEALTHY.driver, root="/opt/d", library_directory="/opt/d/lib64"), 7)
    assert live.calls[0].env == {"LD_LIBRARY_PATH": "/opt/d/lib64"}


@pytest.mark.parametrize("character", ["\x1b", "\x00", "\x08", "\x0b", "\x1f", "\ufffe", "\uffff"], ids=ascii)
def test_a_jobs_name_cannot_break_the_report(character):
    # nvidia-smi 550.163.01 escapes the markup characters of a name, and copies every other byte.
    job = f"<process_info><type>C</type><process_name>{character}[1mtrain</process_name></process_info>"
    found = smi.parse(report(f'<gpu id="00000000:00:1E.0"><processes>{job}</processes></gpu>'))
    assert (found.status, found.gpus[0].condition.compute_processes) == ("ok", 1)


def test_nor_the_list_of_a_gpus_users(live):
    job = "<process_info><pid>7</pid><process_name>\x1b[1mtrain</process_name></process_info>"
    live.answer("nvidia-smi -q -x", report(f"<gpu><uuid>GPU-1</uuid><processes>{job}</processes></gpu>"))
    (board,) = mig.with_users(live, HEALTHY, [Board(SmiGpu("0000:00:1e.0", uuid="GPU-1"), 0, "20b0")])
    assert [(each.pid, each.name) for each in board.jobs] == [(7, "?[1mtrain")]
