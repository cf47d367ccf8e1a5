"""The stand-alone command and the module, on real Docker images and running processes."""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from plugins.module_utils.base.host import Host
from plugins.module_utils.tools.cuda_compat.probe import LABEL, find_image, opened
from plugins.plugin_utils import command
from tests.lab import controller, images, layouts, nodes, standins, verify
from tests.lab.layouts import COMPAT, HOST, SYSTEM, Layout, compiled
from tests.lab.shell import run

pytestmark = pytest.mark.quick

OLD = "560.35.05"
ENV = f"LD_LIBRARY_PATH={COMPAT}:/usr/local/nvidia/lib"


@pytest.fixture
def gpunode(tmp_path):
    (tmp_path / "gpunode.pyz").write_bytes(command.build())
    return tmp_path / "gpunode.pyz"


@pytest.fixture
def rootfs(tmp_path):
    """CUDA 12.6, and a program that says which libcuda it got."""
    layout = Layout(tmp_path / "root", compiled).cuda("12.6", OLD).with_program()
    copy = layouts.GLIBC.format(top="/top")
    run("docker", "run", "--rm", "--network=none", f"-v={layout.top}:/top", images.debian_image(), "sh", "-c", copy)
    run("tar", "-C", layout.top, "-cf", tmp_path / "root.tar", ".")
    return tmp_path / "root.tar"


@pytest.fixture
def image(rootfs):
    made = run("docker", "import", f"--change=ENV {ENV} CUDA_VERSION=12.6.1", '--change=CMD ["/base/which"]', rootfs)
    yield made
    run("docker", "rmi", made)


def test_the_printed_fix_changes_what_a_real_container_loads(gpunode, image, tmp_path):
    (tmp_path / "driver").write_bytes(compiled(HOST))

    def loaded(*options):
        mount = f"-v={tmp_path}/driver:{SYSTEM}/libcuda.so.1"
        return run("docker", "run", "--rm", "--network=none", mount, *options, image)

    def ask(*words):
        argv = [sys.executable, gpunode, "cuda-compat", "--driver-version", HOST, *words]
        return subprocess.run(argv, capture_output=True, text=True, timeout=120, check=False)

    first = ask(image)
    assert (first.returncode, loaded()) == (2, OLD), first.stderr
    assert f"Loads:        /usr/local/cuda-12.6/compat/libcuda.so.{OLD} (LD_LIBRARY_PATH has {COMPAT})" in first.stdout
    fix = shlex.split(re.search(r"Docker: docker run (.*) \.\.\.", first.stdout).group(1))
    assert (ask(image, *fix).returncode, loaded(*fix)) == (0, HOST)
    assert run("docker", "ps", "--all", "--quiet", f"--filter=label={LABEL}", f"--filter=ancestor={image}") == ""

    absent = ask("no-such-image")
    assert absent.returncode == 3
    assert "none is pulled" in absent.stderr


LAYERED = """FROM scratch
ADD base.tar /
RUN mkdir -p /t/gone/a /t/new /t/kept /t/link && touch /t/file /t/new/old /t/kept/old && echo one >/t/changed
RUN rm -r /t/gone /t/file /t/new /t/link && mkdir /t/new && touch /t/new/new /t/kept/new && ln -s /t/kept /t/link
RUN echo two >/t/changed && ln /t/changed /t/hard && ln -s /etc/debian_version /t/out
"""


def test_layers_and_an_export_show_the_same_files(tmp_path):
    # Only the shell of the lab's image, so that the export is small.
    programs = "/usr/bin/sh /usr/bin/mkdir /usr/bin/touch /usr/bin/rm /usr/bin/ln"
    pack = f"tar -chf /top/base.tar /bin/sh {programs} $(ldd {programs} | grep -o '/[^ ]*\\.so[.0-9]*' | sort -u)"
    run("docker", "run", "--rm", "--network=none", f"-v={tmp_path}:/top", images.debian_image(), "sh", "-c", pack)
    (tmp_path / "Dockerfile").write_text(LAYERED)
    built = run("docker", "build", "--quiet", "--network=none", "--force-rm", tmp_path).split()[-1]
    try:
        found = find_image(Host(), built)
        for image in (found, replace(found, layers=())):
            with opened(Host(), image) as root:
                assert root.names("/t", "*") == ["changed", "hard", "kept", "link", "new", "out"]
                assert root.glob("/t/*/*") == ["/t/kept/new", "/t/kept/old", "/t/link/new", "/t/link/old", "/t/new/new"]
                assert [root.read(f"/t/{name}") for name in ("changed", "hard", "out")] == [b"two\n", b"two\n", b""]
    finally:
        run("docker", "rmi", built)


def test_the_doctor_and_the_module_on_a_node(boot, gpunode, rootfs):
    node = boot("n", docker=True)
    run("docker", "cp", gpunode, f"{nodes.container('n')}:/usr/local/bin/gpunode")
    run("docker", "cp", rootfs, f"{nodes.container('n')}:/srv/root.tar")
    node.run_expect([0], "chmod +x /usr/local/bin/gpunode && modprobe nvidia")

    def compat():
        return {name: status for name, status in verify.findings(node)[1].items() if name.startswith("compat.")}

    assert compat() == {}
    values = yaml.safe_load(node.check_output("gpunode kubernetes values"))
    assert values == {"driver": {"enabled": False}, "toolkit": {"enabled": True}, "cdi": {"enabled": True}}

    # A container by hand, since a node's engine cannot run one: its own mounts and root, the driver and a device.
    driver = f"{SYSTEM}/libcuda.so.{standins.VENDOR_DRIVER}"
    node.run_expect([0], f"mkdir -p /c/dev && tar -C /c -xf /srv/root.tar && cp {driver} /c{driver} && ldconfig -r /c")
    node.run_expect([0], "touch /c/dev/nvidiactl")
    start = f"systemd-run -u job -p Type=exec -p RootDirectory=/c -E {ENV} /base/which stay"
    pid = node.check_output(f"{start} && systemctl show -P MainPID job")
    node.run_expect([0], "cp -r /c/usr/local/cuda-12.6/compat /old && echo /old >/etc/ld.so.conf.d/a.conf && ldconfig")
    assert compat() == {"compat.container_library": "fail", "compat.host_library": "fail"}

    done = node.run(f"gpunode cuda-compat --json --pid {pid}")
    (failed,) = (each for each in json.loads(done.stdout)["findings"] if each["status"] == "fail")
    assert (done.rc, failed["id"]) == (2, "compat.driver_mismatch")
    assert f"libcuda.so.{OLD} (already loaded; LD_LIBRARY_PATH has {COMPAT})" in failed["evidence"][0]
    assert "-e LD_LIBRARY_PATH=/usr/local/nvidia/lib ..." in failed["fix"]

    node.run_expect([0], f"docker import --change 'ENV {ENV}' /srv/root.tar trainer")
    tasks = [
        {"gpunode.core.cuda_compat_info": {"image": "trainer"}, "register": "here"},
        {"gpunode.core.cuda_compat_info": {"rootfs": "/c", "driver_version": 580}, "register": "there"},
        {"ansible.builtin.debug": {"msg": "{{ here.status }}, {{ there.status }}: {{ here.summary[1] }}"}},
    ]
    played = controller.tasks(["n"], tasks, "--check")
    assert (played.rc, played.changed) == (0, 0), played.output
    assert f"fail, pass: Host: driver {standins.VENDOR_DRIVER}, Tesla T4" in played.text
    assert node.check_output("docker ps --all --quiet") == ""
