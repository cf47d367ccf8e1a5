import re
from pathlib import Path

import pytest

from tests.lab import drivers, verify
from tests.lab.dcgm import CORE, STEM

HOSTS = verify.scenario_hosts(Path(__file__))
FETCH = "printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' | nc 127.0.0.1 9400"


@pytest.mark.parametrize("name", HOSTS)
def test_gres_conf_has_every_device_that_a_job_can_get(name):
    host = verify.connect(name)
    text, listing = host.file("/etc/slurm/gres.conf").content_string, verify.smi(host, "-L")
    whole = len(re.findall(r"^GPU .*$(?!\n  MIG)", listing, re.MULTILINE))
    assert len(re.findall(r"Name=gpu \S+ File=", text)) == whole
    assert text.count("MultipleFiles=") == listing.count("  MIG ")
    assert text.count("Name=mps Count=100 ") == (whole if "slurm_gres_mps" in HOSTS[name] else 0)
    host.run_expect([0], "ls " + " ".join(re.findall(r"/dev/[^\s,]+", text)))
    assert host.check_output("systemctl is-active gpunode-gres") == "active"


@pytest.mark.parametrize("name", HOSTS)
def test_dcgm_fits_the_driver_and_listens_locally(name):
    host, exporter = verify.connect(name), "nvidia_dcgm_exporter" in HOSTS[name]
    installed = drivers.packages(host)
    assert installed[CORE] == installed[f"{STEM}-4-cuda13"] == f"1:{HOSTS[name].get('nvidia_dcgm_version', '4.5.2')}-1"
    verify.started_in_order(host, "gpunode-ready.service", "nvidia-dcgm")
    listening = host.check_output("""awk '$4 == "0A" {print $2}' /proc/net/tcp""").split()
    assert {each for each in listening if each.endswith((":15B3", ":24B8"))} == {
        f"0100007F:{port:04X}" for port in ((5555, 9400) if exporter else (5555,))
    }
    assert len(set(re.findall('UUID="(.*?)"', host.run(FETCH).stdout))) == (8 if exporter else 0)
