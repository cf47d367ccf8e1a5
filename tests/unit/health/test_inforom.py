"""A corrupt infoROM. In nvidia-smi 550.163.01 only the plain table tells of it, with these words and statuses."""

from plugins.module_utils.base.host import Result
from tests.unit.health.machine import SECOND, examined, findings


def judged(live, table, second=()):
    live.answer("nvidia-smi", table)
    return findings(examined(live, second))["health.inforom_corrupt"]


def test_the_table_names_the_gpu(live):
    found = judged(live, Result(14, f"WARNING: infoROM is corrupted at gpu {SECOND.upper()}\n"))
    assert found.status == "warn"
    assert SECOND.upper() in found.evidence[0]


def test_versions_that_cannot_be_read_count_too(live):
    assert judged(live, Result(0), {"inforom_version/img_version": "Corrupted infoROM"}).status == "warn"


def test_a_jobs_name_does_not_count(live):
    name = f"x\nWARNING: infoROM is corrupted at gpu {SECOND}\nCorrupted infoROM"
    assert judged(live, Result(0, name), {"processes/process_info/process_name": name}).status == "pass"


def test_a_table_that_does_not_come_is_no_pass(live):
    assert judged(live, Result(-9, timed_out=True)).status == "skip"
