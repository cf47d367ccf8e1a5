"""The metrics file."""

import os
import stat
import time
from pathlib import Path

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.finding import Finding
from plugins.module_utils.base.host import Host
from plugins.module_utils.cli import prometheus
from tests.unit.builders import HEALTHY, KERNEL, VERSION, changed, settings

FINDINGS = [
    Finding("driver.not_loaded", "fail", "Not loaded.", ["process 4711"]),
    Finding("devices.char_links", "warn", "No links."),
    Finding("driver.nouveau", "pass", "Fine."),
]


def test_only_problems_get_a_series_and_their_text_is_no_label():
    assert settings(prometheus.render(HEALTHY, FINDINGS, 1700000000.7)) == [
        "gpunode_doctor_status 2",
        'gpunode_doctor_finding{finding="driver.not_loaded",status="fail",caused_by=""} 1',
        'gpunode_doctor_finding{finding="devices.char_links",status="warn",caused_by=""} 1',
        'gpunode_doctor_checks{status="pass"} 1',
        'gpunode_doctor_checks{status="warn"} 1',
        'gpunode_doctor_checks{status="fail"} 1',
        'gpunode_doctor_checks{status="skip"} 0',
        "gpunode_doctor_last_run_timestamp_seconds 1700000000",
        "gpunode_gpus 1",
        f'gpunode_node_info{{driver="{VERSION}",kernel="{KERNEL}"}} 1',
    ]


def test_a_label_stays_on_its_line():
    odd = changed(HEALTHY, kernels={"running": 'a"b\\c\nd'})
    assert prometheus.render(odd, [], 0).endswith('kernel="a\\"b\\\\c\\nd"} 1\n')


def test_the_file_is_replaced_whole_and_anyone_can_read_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, umask = Path("new/gpunode.prom"), os.umask(0o077)
    try:
        prometheus.write(Host(), str(file), HEALTHY, FINDINGS)
        with file.open() as being_scraped:
            prometheus.write(Host(), str(file), HEALTHY, [])
            assert "gpunode_doctor_status 2" in being_scraped.read()
    finally:
        os.umask(umask)
    values = dict(line.split() for line in settings(file.read_text()))
    assert values["gpunode_doctor_status"] == "0"
    assert int(values["gpunode_doctor_last_run_timestamp_seconds"]) == pytest.approx(time.time(), abs=600)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, *file.parent.iterdir())] == [0o755, 0o644]


@pytest.mark.parametrize("path", ["/directory", "/link", "/directory/file/below.prom"])
def test_what_cannot_be_a_metrics_file_is_named_and_kept(image, path):
    image.put("/directory/file", "kept")
    image.link("/link", "directory/file")
    with pytest.raises(NodeError, match=path):
        prometheus.write(image, path, HEALTHY, FINDINGS)
    assert image.readlink("/link")
    assert image.read("/link") == "kept"


def test_an_effect_names_its_cause_and_no_series_comes_twice():
    effect = Finding("health.smi_failed", "fail", "It fails.", caused_by="driver.not_loaded")
    assert [
        line for line in settings(prometheus.render(HEALTHY, [effect, effect, FINDINGS[0]], 0)) if "smi" in line
    ] == ['gpunode_doctor_finding{finding="health.smi_failed",status="fail",caused_by="driver.not_loaded"} 1']
