"""Changes to a node's file tree, from which faults are put together."""

import os

from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.toolkit.catalog import CONFIG, SPEC
from tests.unit import live_node
from tests.unit.builders import ETC, LIB, STOCK, VERSION
from tests.unit.images import MODULES, WANTS

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
SOURCES = "/etc/apt/sources.list.d"
KEY = "/usr/share/keyrings/nvidia.gpg"
REPOSITORY = "https://nvidia.github.io/libnvidia-container/stable/deb"
CUDA = "https://developer.download.nvidia.com/compute/cuda/repos"
OLD, NEW = "535.183.01", "580.126.09"
PERIODIC = 'APT::Periodic "";\nAPT::Periodic::Unattended-Upgrade "1";\n'
RUNTIMES = '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes'


def put(path, content=""):
    return lambda node: node.put(path, content)


def remove(*paths):
    return lambda node: [node.remove_tree(each) for each in paths]


def chmod(path, mode):
    return lambda node: os.chmod(node.root + path, mode)


def answer(words, result):
    """Ahead of the healthy node's answers."""
    return lambda node: setattr(node, "_answers", {words: None, **node._answers}) or node.answer(words, result)


def together(*changes):
    return lambda node: [change(node) for change in changes]


def packages(status="install ok installed", **versions):
    stanzas = (f"Package: {n.replace('_', '-')}\nStatus: {status}\nVersion: {v}\n\n" for n, v in versions.items())
    return lambda node: node.put("/var/lib/dpkg/status", "".join(stanzas) + node.read("/var/lib/dpkg/status"))


def libraries_at(version):
    def change(node):
        for name in ("libcuda", "libnvidia-ml"):
            remove(f"{LIBRARIES}/{name}.so.1", f"{LIBRARIES}/{name}.so.{VERSION}")(node)
            node.library(version=version, name=name)

    return change


def registered(version=VERSION, name="nvidia", sources=True):
    def change(node):
        node.remove(f"/var/lib/dkms/{name}/{version}/source")
        node.link(f"/var/lib/dkms/{name}/{version}/source", f"/usr/src/{name}-{version}")
        node.put(f"/usr/src/{name}-{version}/{'dkms.conf' if sources else 'README'}")

    return change


def bound_to(driver, gpus=2):
    def change(node):
        for address in node.names("/sys/devices/pci0")[:gpus]:
            node.remove(f"/sys/devices/pci0/{address}/driver")
            if driver:
                node.link(f"/sys/devices/pci0/{address}/driver", f"../drivers/{driver}")

    return change


def timer(name):
    return together(put(f"{LIB}/{name}", "[Timer]\n"), lambda node: node.link(f"{WANTS}/{name}", f"{LIB}/{name}"))


def unattended(more=""):
    program = put("/usr/bin/unattended-upgrade")
    return together(program, timer("apt-daily-upgrade.timer"), answer("apt-config", PERIODIC + more))


def config(text, version="1.20.0"):
    programs = (put(f"/usr/bin/nvidia-{each}") for each in ("ctk", "container-runtime", "container-runtime-hook"))
    return together(*programs, answer("nvidia-ctk --version", f"version {version}"), put(CONFIG, text))


def spec(*nodes, hook="/usr/bin/python3"):
    listed = "".join(f"    - {each}\n" for each in ("path: /dev/nvidiactl", *nodes))
    hooks = f"  hooks:\n    - hookName: createContainer\n      path: {hook}\n      args:\n        - --path\n"
    return put(SPEC, f"cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ncontainerEdits:\n  deviceNodes:\n{listed}{hooks}")


def containerd(version="1.7.24", **systemd_cgroup):
    binaries = {"runc": "", "nvidia": "/usr/bin/nvidia-container-runtime"}
    tables = (
        f'{RUNTIMES}.{name}]\n  runtime_type = "io.containerd.runc.v2"\n{RUNTIMES}.{name}.options]\n'
        f'  BinaryName = "{binaries[name]}"\n  SystemdCgroup = {str(value).lower()}\n'
        for name, value in {"runc": False, **systemd_cgroup}.items()
    )
    return together(
        config(""),
        *(put(f"/usr/bin/{each}") for each in ("containerd", "containerd-shim-runc-v2", "runc")),
        put(f"{LIB}/containerd.service", "[Service]\n"),
        answer("config dump", "".join(tables)),
        answer("containerd --version", f"containerd v{version}"),
        answer("InvocationID -- containerd", "ActiveState=active\nInvocationID=1\n"),
    )


def nodes_for_group(mode=0o660):
    params = put("/proc/driver/nvidia/params", f"DeviceFileGID: 44\nDeviceFileMode: {mode}\n")
    return together(params, lambda node: node.device("/dev/nvidiactl", 195, 255, mode, 44))


def failed(unit, log=""):
    return together(answer("systemctl list-units", f"{unit} loaded failed failed\n"), answer("journalctl", log))


UNPROVISIONED = remove(f"{ETC}/gpunode-devices.service", f"{WANTS}/gpunode-devices.service", f"{ETC}/{STOCK}.d")
CRIO = together(
    put("/usr/bin/crio"),
    put("/usr/libexec/crio/crun"),
    put("/usr/bin/conmon"),
    put("/etc/crio/crio.conf", '[crio.runtime.runtimes.crun]\nruntime_path = "/usr/libexec/crio/crun"\n'),
    answer("--config-dir", '[crio.runtime.runtimes.nvidia]\nruntime_path = "/usr/bin/nvidia-container-runtime"\n'),
)
NO_DAEMON = remove(f"/proc/{live_node.PID}", "/run/nvidia-persistenced")
NOT_LOADED = together(remove("/sys/module", "/proc/driver/nvidia"), bound_to(""), NO_DAEMON)
NOT_BUILT = together(NOT_LOADED, registered(), remove(f"{MODULES}/updates"), put("/usr/bin/make"), put("/usr/bin/gcc"))
HEADERS = put(f"{MODULES}/build/Makefile")
SMI_FAILS = answer("nvidia-smi -q -x", Result(6, "No devices were found"))
KUBELET = put("/var/lib/kubelet/config.yaml", "kind: KubeletConfiguration\ncgroupDriver: systemd\n")
ROCKY = together(
    put("/etc/os-release", "ID=rocky\nVERSION_ID=9\n"), answer("rpm", f"nvidia-driver-cuda 3:{VERSION}-1.el9\n")
)
DNF_AUTOMATIC = together(ROCKY, put("/usr/bin/dnf-automatic"), timer("dnf-automatic.timer"))
APPLIES = put("/etc/dnf/automatic.conf", "[commands]\r\napply_updates = Yes\r\n")
KEYED = together(put(KEY, "key"), put(f"{SOURCES}/nvidia.list", f"deb [signed-by={KEY}] {REPOSITORY}/$(ARCH) /\n"))
AMD64 = put("/lib64/ld-linux-x86-64.so.2")
INSTALLER_LOG = put(
    "/var/log/nvidia-installer.log",
    "warning: the compiler differs\nERROR: modpost: GPL-incompatible module\nERROR: Installation has failed.\n",
)
