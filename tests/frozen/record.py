"""Has a release write its files on lab nodes, and copies them into a folder that holds its hosts.yml."""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.lab import controller, nodes, verify

FOLDER = Path(sys.argv[1]).resolve()
INVENTORY = FOLDER / "hosts.yml"
UPGRADE_TO = "595.71.05"
FAULTS = """
systemctl stop nvidia-fabricmanager nvidia-dcgm-exporter
nvidia-smi -i 2 -pl 200
/opt/lab/bin/kernel log 'NVRM: Xid (PCI:0000:10:00): 74, pid=1, NVLink: fatal error detected on link 0'
rm /dev/nvidia-uvm-tools
echo 'install nvidia_uvm /bin/false' >/etc/modprobe.d/site.conf
sed -i 's/"runtimes"/"runtimes" "/' /etc/docker/daemon.json
"""


def play(name, limit, **variables):
    done = controller.playbook(f"gpunode.core.{name}", [], "-i", str(INVENTORY), "-l", limit, variables=variables)
    print(done.output, flush=True)
    return done.rc


def copy(name, script, place):
    """Unpacks the tar archive that the script prints."""
    argv = ["docker", "exec", nodes.container(name), "sh", "-c", script]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(argv))) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            target = place / member.name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(archive.extractfile(member).read())


def keep_files(name):
    copy(name, "tar -c --ignore-failed-read --exclude=kept -C / etc/gpunode var/lib/gpunode", FOLDER / "nodes" / name)


def keep_bundle(name, title, options=""):
    unpack = f"cd $(mktemp -d) && gpunode bundle {options} -o b >&2 && tar -xf b"
    script = f"{unpack} && tar -c --exclude=logs -C gpunode-bundle-* ."
    copy(name, script, FOLDER / "bundles" / title)


def main():
    groups = yaml.safe_load(INVENTORY.read_text())["all"]["children"]
    for name, host in {**groups["live"]["hosts"], **groups["builders"]["hosts"]}.items():
        nodes.start(name, host["lab_image"], host["lab_profile"], host["lab_shapes"])
        verify.connect(name).check_output(host.get("lab_prepare", "true"))

    statuses = [play("provision", "live")]
    for name in groups["live"]["hosts"]:
        nodes.reboot(name)
    statuses.append(play("upgrade", "shared", nvidia_driver_version=UPGRADE_TO))
    for name in groups["live"]["hosts"]:
        keep_files(name)
        keep_bundle(name, name)

    nodes.shell("shared", FAULTS)
    keep_bundle("shared", "broken")
    (FOLDER / "doctor.json").write_text(nodes.shell("shared", "gpunode doctor --json --prometheus /run/m.prom").stdout)
    (FOLDER / "metrics.prom").write_text(nodes.shell("shared", "cat /run/m.prom").stdout)
    with tempfile.TemporaryDirectory() as output:
        play("doctor", "live,localhost", gpunode_doctor_report_dir=output)
        (FOLDER / "fleet.json").write_text(Path(output, "doctor.json").read_text())

        statuses.append(play("bake", "image", image_seal_output=output))
        keep_files("image")
        keep_bundle("image", "image", "--image")
        (FOLDER / "tags.json").write_text(next(Path(output).glob("*/*tags*")).read_text())
    return max(statuses)


sys.exit(main())
