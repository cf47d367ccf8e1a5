"""Images that are baked on a builder with no GPU, then booted on other machines."""

import json

from tests.lab import chroots, controller, nodes, verify
from tests.lab.replicas import kernels

READY = "gpunode-ready.target"
KEY, CERTIFICATE = "/etc/ssl/modules.key", "/etc/ssl/modules.der"
SIGNED = {"nvidia_driver_signing_key": KEY, "nvidia_driver_signing_certificate": CERTIFICATE}
# Node: its shapes, the machine that it boots on, the daemon's owner, and the vendor's other units.
VENDORS = {
    "dlami": ("dlami fabric-enabled stock-enabled", "8xa100", "nvidia_gpu_settings_service.service", ""),
    "cluster": ("parallelcluster", "t4", "parallelcluster_nvidia.service", "slurmd"),
    "eks-ecs": ("eks ecs", "v100", verify.STOCK, "nvidia-kmod-load set-nvidia-clocks kubelet nvidia-dcgm ecs"),
}


def bake(names, **variables):
    done = controller.playbook("gpunode.core.bake", names, variables=variables)
    assert done.rc == 0, done.output
    return done


def builds(node):
    """Since the last time of asking."""
    return sorted(node.check_output("cat /var/lib/lab/builds && : >/var/lib/lab/builds").splitlines())


def boots_on(name, profile, module_type="", owner=verify.STOCK, drifted=False):
    node = verify.connect(name)
    # The container stands for another machine, which has no record of the former GPUs.
    node.run_expect([0], f"echo {profile} >/var/lib/lab/profile && rm -f /var/lib/gpunode/gpus.json")
    nodes.reboot(name)
    assert node.run(f"systemctl is-active {READY}").stdout.strip() == ("inactive" if profile == "none" else "active")
    if profile == "none":
        verify.boot_is_clean(node)
        return
    verify.one_daemon(node, owner)
    assert ("Open Kernel" in node.check_output("cat /proc/driver/nvidia/version")) == (module_type == "open")
    if profile.startswith("8x"):
        verify.fabric_is_up(node, profile)
    assert verify.findings(node)[1] == ({"image.drift": "warn"} if drifted else {})


def gate(node, breakage="true"):
    """The verdict on a throw-away overlay of the image, after the breakage has run in it."""
    script = """set -e; mkdir -p /run/try; mount -t tmpfs try /run/try; cd /run/try; mkdir upper work root
        mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work try root
        for each in /opt/lab*; do mount --bind $each root$each; done
        chroot root sh -ec "$1" >&2; gpunode doctor --json --root root"""
    done = node.run("unshare -m sh -c %s - %s", script, breakage)
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)["findings"]
    return done.rc, sorted(each["id"] for each in found if each["status"] == "fail")


def test_one_ubuntu_image_from_a_chroot_serves_every_machine(boot):
    node = boot("n", "counted", image="ubuntu2404", profile="none")
    first, update = (each.release for each in kernels.UBUNTU)
    new_key = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -outform DER -keyout {KEY} -out {CERTIFICATE}"
    # A softdep, as NVIDIA's packages have one, cancels modprobe's `install` rules.
    node.run_expect([0], f"{new_key} && echo 'softdep nvidia post: nvidia-uvm' >/etc/modprobe.d/nvidia.conf")
    settings = {**SIGNED, "nvidia_modules_options": {"NVreg_RegistryDwords": "RmFirst=1;RmSecond=2"}}
    targets = ["V100", "T4", "p4d", "B200"]
    bake(["n"], gpunode_target_gpus=targets, image_seal_keep=["signing_keys"], **settings, **chroots.enter("n"))
    assert builds(node) == [f"initramfs {first}", f"module {first}", f"module {first}"]  # one of each type
    assert verify.daemons(node) == {}

    assert gate(node) == (0, [])
    modules = f"/lib/modules/{first}"
    for breakage, expected in {
        f"sed -i s/{first}/{update}/ {modules}/updates/dkms/*": ["driver.no_boot_module", "driver.bad_module"],
        "sed -i '/^Package: nvidia-fabricm/,/^$/s/^Version: [0-9]*/Version: 570/' /var/lib/dpkg/status": [
            "fabric.version_mismatch"
        ],
        "sh /opt/lab/shapes/dlami.sh": ["persistenced.two_owners"],
        f"rm -r {modules}/gpunode": ["driver.no_second_module"],
        f"truncate -s -999 /boot/initrd.img-{first}": ["boot.initramfs"],
    }.items():
        status, failed = gate(node, breakage)
        assert (status, [each for each in expected if each not in failed]) == (2, []), breakage

    for profile in ("none", "t4", "8xa100", "8xb200"):
        boots_on("n", profile, "open")
    node.run_expect([0], f"sh /opt/lab/shapes/secure-boot.sh && cp {CERTIFICATE} /var/lib/lab/enrolled/")
    boots_on("n", "v100", "proprietary")
    assert 'RegistryDwords: "RmFirst=1;RmSecond=2"' in node.check_output("cat /proc/driver/nvidia/params")

    live = controller.provision(["n"], variables=settings)
    assert (live.rc, live.changed, builds(node)) == (0, 0, []), live.output
    assert "Reboot: not due" in live.text

    node.run_expect([0], "apt-get update -qq && apt-get install -qq linux-aws linux-modules-extra-aws")
    assert builds(node).count(f"module {update}") == 2
    boots_on("n", "v100", "proprietary", drifted=True)
    assert node.check_output("uname -r") == update


def test_a_dnf_image_from_a_chroot_has_both_types_until_one_is_asked_for(boot):
    node = boot("n", "counted", image="rocky9", profile="none")
    release = kernels.RPM["rocky9"][0].release
    node.run_expect([0], "sed -i /modprobe.d/d /etc/dracut.conf.d/lab.conf")  # as generic as a cloud image's
    bake(["n"], gpunode_target_gpus=["p3", "RTX PRO 6000"], **chroots.enter("n"))
    assert builds(node) == [f"initramfs {release}", f"module {release}", f"module {release}"]
    node.run_expect([0], f"grep -aq 'options nouveau modeset=0' /boot/initramfs-{release}.img")
    boots_on("n", "v100", "proprietary")
    one_type = {"gpunode_mode": "image", "nvidia_driver_module_type": "open"}
    done = controller.role(["n"], "nvidia_driver", variables=one_type)
    assert done.rc == 0, done.output
    assert node.check_output("find /usr/src /usr/lib/modules /var/lib/dkms /etc/kernel -name '*gpunode*'") == ""


def test_a_bake_for_no_named_gpu_serves_nvswitches_and_says_where_it_does_not_work(boot):
    node = boot("n", image="ubuntu2404", profile="none")
    done = bake(["n"], **chroots.enter("n"))
    assert "but not for machines with NVLink 5 switches, Secure Boot or some GPU models" in done.text
    manifest = json.loads(node.check_output("cat /etc/gpunode/manifest.json"))
    assert list(manifest["limits"]) == ["nvlink5", "secure_boot", "gpu_models"]
    for profile in ("t4", "8xh100"):
        boots_on("n", profile, "open")


def test_vendors_bases_keep_their_driver_and_their_units(boot):
    hosts = {name: boot(name, *shapes.split(), profile="none") for name, (shapes, *_) in VENDORS.items()}
    theirs = "find /usr/lib/modules /var/lib/dkms-archive /usr/*/*/libcuda* /usr/bin /etc/systemd/system/*.service"
    theirs += " -type f ! -name 'gpunode-*' -printf '%p %T@\\n' 2>/dev/null | sort | cksum"
    before = {name: host.check_output(theirs) for name, host in hosts.items()}
    bake(hosts, gpunode_mode="image", gpunode_target_gpus=["T4", "A100"])
    for name, (_, profile, owner, units) in VENDORS.items():
        assert hosts[name].check_output(theirs) == before[name]
        boots_on(name, "none")
        boots_on(name, profile, "proprietary" if profile == "v100" else "open", owner)
        hosts[name].run_expect([0], f"systemctl start {verify.STOCK}")
        states = hosts[name].check_output(f"systemctl show -P ActiveState {owner} {verify.STOCK} {units}")
        assert set(states.split()) == {"active"}
