"""The toolkit's packages with real apt and dnf, and its CDI spec with real systemd, Docker and Podman."""

import pytest

from plugins.module_utils.concerns.toolkit.catalog import TOOLKIT_PACKAGES
from tests.lab import chroots, controller, drivers, engines, nodes, verify

SPEC = "/var/run/cdi/nvidia.yaml"
CONFIG = "/etc/nvidia-container-runtime/config.toml"
HAND_MADE = """cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{name: training, containerEdits: {env: [SITE=training]}}]"""
IDLE = "--runtime /opt/lab/bin/idle-runtime --storage-driver vfs --cgroup-manager cgroupfs"


def variables(**given):
    return {f"nvidia_container_toolkit_{name}": value for name, value in given.items()}


def versions(node):
    return {version for name, version in drivers.packages(node).items() if name in TOOLKIT_PACKAGES}


@pytest.mark.quick
def test_an_old_toolkit_is_upgraded_without_a_reload_and_every_boot_has_one_spec_that_the_engines_use(boot):
    engines.offer_podman()
    node = boot("n", "tuned-docker", docker=True)
    old = " ".join(f"{name}=1.18.0-1" for name in TOOLKIT_PACKAGES)
    scope = f"docker-{'a' * 64}.scope"  # a container that NVIDIA's legacy hook gave a GPU
    for command in (
        "echo 'deb [signed-by=/srv/nvidia/gpgkey] file:/srv/nvidia/stable/deb/amd64 /' >/etc/apt/sources.list.d/a.list",
        "cp /srv/nvidia/gpgkey /etc/apt/a.asc && sed -i s,/srv/nvidia/gpgkey,/etc/apt/a.asc, /etc/apt/*/a.list",
        f"apt-get update -qq && {engines.INSTALL_PODMAN} {old}",
        "nvidia-smi && nvidia-ctk cdi generate --output /etc/cdi/nvidia.yaml && sed -i s/so.580/so.570/ /etc/cdi/*",
        f"echo '# Ask the platform team.' >>{CONFIG}",
        f"echo '{HAND_MADE}' >/etc/cdi/site.yaml",
        f"setsid -f systemd-run --scope -u {scope} -p DevicePolicy=strict sleep 1h >/dev/null 2>&1",
    ):
        node.run_expect([0], command)
    reloads = "journalctl -b | grep -c 'Reloading finished'"
    before = node.check_output(reloads)
    node.run_expect([0], "touch /run/lab/nvidia-ctk-1.20.0-fails")
    failed = controller.role(["n"], "nvidia_container_toolkit")
    assert failed.rc != 0 and "The former toolkit is back in place" in failed.text, failed.output
    assert versions(node) == {"1.18.0-1"}
    node.run_expect([0], "apt-get check && rm /run/lab/nvidia-ctk-*-fails")

    old_role = {"docker_daemon_json": {"default-shm-size": "1G"}}
    options = {"nvidia-container-runtime.log-level": "debug", "nvidia-container-cli": {"debug": "/var/log/hook.log"}}
    done = controller.provision(["n"], variables={**old_role, **variables(config=options)})
    assert done.rc == 0 and "WARN toolkit.reload_risk" in done.text, done.output
    assert node.check_output(reloads) == before
    assert versions(node) == {"1.20.0-1"} and set(node.check_output("apt-mark showhold").split()) == {*TOOLKIT_PACKAGES}
    config = node.file(CONFIG)
    assert config.contains('^log-level = "debug"') and config.contains('^debug = "/var/log/hook.log"')
    assert config.contains("^# Ask the platform team.")
    assert node.file("/etc/docker/daemon.json").contains("default-shm-size")

    assert nodes.reboot("n") == "running"
    verify.boot_is_clean(node)
    verify.started_in_order(node, "gpunode-ready.service", "gpunode-cdi.service", "gpunode-ready.target", "docker")
    assert node.check_output("find /etc/cdi /var/run/cdi -type f").split() == ["/etc/cdi/site.yaml", SPEC]
    assert verify.findings(node) == (0, {})
    node.run_expect([0], "tar -c -T /dev/null | docker import - empty")
    devices = "--device nvidia.com/gpu=all --device nvidia.com/gpu=training"
    node.run_expect([0], f"docker run -d --runtime idle --network none {devices} empty job")
    resolved = node.check_output("cat /run/containerd/*/moby/*/config.json")
    assert "/dev/nvidia0" in resolved and "SITE=training" in resolved
    create = f"mkdir -p /tmp/root; podman {IDLE} create --network none --device nvidia.com/gpu"
    node.run(f"timeout 60 podman {IDLE} init $({create}=0 --rootfs /tmp/root job)")
    assert "/dev/nvidia0" in node.check_output("cat /var/lib/containers/storage/*/*/userdata/config.json")
    assert "unresolvable CDI" in node.run(f"podman {IDLE} init $({create}=7 --rootfs /tmp/root job)").stderr

    # A name that the hand-made spec has too is left to it, and the engines read what remains of ours.
    node.run_expect([0], "sed -i s/training/all/g /etc/cdi/site.yaml && gpunode boot cdi")
    devices = "--device nvidia.com/gpu=all --device nvidia.com/gpu=0"
    job = node.check_output(f"docker run -d --runtime idle --network none {devices} empty job")
    resolved = node.check_output(f"cat /run/containerd/*/moby/{job}/config.json")
    assert "/dev/nvidia0" in resolved and "SITE=all" in resolved

    # A node for graphics that only a group may use makes it CDI 0.7.
    drm = 'for each in $(grep -l 0x10de /sys/bus/pci/devices/*/vendor); do mkdir -p "${each%/*}/drm/card0"; done'
    node.run_expect([0], f"{drm}; mkdir -p /dev/dri; mknod -m 660 /dev/dri/card0 c 226 0; chgrp video /dev/dri/card0")
    node.run_expect([0], f"gpunode boot cdi && grep -q additionalGids {SPEC}")
    # NVIDIA's path unit sees the depmod of a driver change, and its service makes a spec that an old Podman reads.
    node.run_expect([0], "printf '#!/bin/sh\\necho podman version 4.9.3' | install /dev/stdin /usr/local/bin/podman")
    assert verify.findings(node) == (2, {"cdi.too_new": "fail"})
    node.run_expect([0], f"depmod && timeout 60 sh -c 'while grep -q additionalGids {SPEC}; do sleep 0.3; done'")
    assert verify.findings(node) == (0, {})


def test_with_mig_on_and_no_instance_there_is_no_spec_until_the_first_instance(boot):
    node = boot("n", "fabric-enabled", docker=True, profile="8xa100")
    done = controller.provision(["n"], variables={"nvidia_mig_layout": [{"gpus": "all", "devices": {}}]})
    assert done.rc == 0, done.output
    assert nodes.reboot("n") == "running"
    assert not node.file(SPEC).exists
    assert verify.findings(node) == (0, {})

    done = controller.tasks(["n"], [{"gpunode.core.nvidia_mig": {"layout": [{"gpus": 1, "devices": {"7g.40gb": 1}}]}}])
    assert done.rc == 0, done.output
    assert node.file(SPEC).contains('name: "1:0"') and node.file(SPEC).contains("/dev/nvidia-caps/")


def test_an_image_is_made_in_a_chroot_with_dnf_and_its_toolkit_moves_only_when_asked(boot):
    node = boot("n", image="rocky9", profile="none")
    chroot = {**chroots.enter("n"), "gpunode_mode": "image"}
    node.run_expect([0], "mkdir /etc/cdi && echo 'kind: nvidia.com/gpu' >/etc/cdi/nvidia.yaml")

    def bake(**given):
        settings = variables(engines=["docker", "containerd", "cri-o"], **given)
        return controller.role(["n"], "nvidia_container_toolkit", variables={**chroot, **settings})

    done = bake(version="1.19.1")
    assert done.rc == 0, done.output
    drivers.upgrade_everything(node)
    assert versions(node) == {"1.19.1-1"}
    assert node.run(f"find /etc/cdi /run/cdi {chroots.ROOT}/run/cdi -type f").stdout == ""
    assert node.run("grep -L nvidia /etc/docker/*.json /etc/containerd/*.toml /etc/crio/*/* 2>&1").stdout == ""
    assert "On offer: 1.20.0-1, 1.19.1-1, 1.18.0-1" in bake(version="1.20.1").text
    assert bake(version="latest").rc == 0
    assert versions(node) == {"1.20.0-1"}
    assert nodes.reboot("n") == "running"
    assert node.check_output("systemctl is-active nvidia-cdi-refresh.path") == "active"
