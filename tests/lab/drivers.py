"""Running nvidia_driver against a node, and asking the system's own tools what came of it."""

import re

from . import controller

OF_A_DRIVER = r"(?:^|[ :])([4-6][0-9]{2}\.[0-9]+\.[0-9]+)-"
# Ubuntu and Debian keep these apart from the driver, at versions of their own.
APART = ("nvidia-modprobe", "nvidia-settings", "libxnvctrl0")
# job.service has the control node open by the time that it counts as started.
START_JOB = (
    "systemd-run --unit=job -p Type=forking python3 -c "
    "'import os, time; os.open(\"/dev/nvidiactl\", os.O_PATH); os.fork() or time.sleep(86400)'"
)
CHANGE_TASK = "Change the driver's packages, which takes minutes"  # how the task's name begins


def run(name, *arguments, **given):
    """Variables without a prefix of their own are the role's."""
    variables = {
        key if key.startswith(("gpunode_", "nvidia_", "lab_")) else f"nvidia_driver_{key}": value
        for key, value in given.items()
    }
    return controller.role([name], "nvidia_driver", *arguments, variables=variables)


def change(name, **given):
    done = run(name, **given)
    assert done.rc == 0, done.output
    return done


def uses_dnf(host):
    return host.exists("dnf")


def packages(host):
    """Name -> version."""
    rpms = "rpm -qa --qf '%{NAME} %{VERSION}-%{RELEASE}\\n'"
    debs = "dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\\n' | sed -n 's/^installed //p'"
    return dict(line.split() for line in host.check_output(rpms if uses_dnf(host) else debs).splitlines())


def versions(host):
    """The driver versions that any package has."""
    tied = (version for name, version in packages(host).items() if re.search("nv|cuda", name) and name not in APART)
    return {found for version in tied for found in re.findall(OF_A_DRIVER, version)}


def module(host, field, name="nvidia"):
    """Of the module for the kernel that will boot."""
    ask = f"modinfo -k $(ls -v /boot/vmlinuz-* | tail -n 1 | cut -d- -f2-) -F {field}"
    return host.check_output(f"{ask} {name} || {ask} {name.replace('nvidia', 'nvidia-current')}")  # Debian's name


def is_whole(host, version, module_type="open", packaged=True):
    assert versions(host) <= {version} and (versions(host) or not packaged)
    assert (module(host, "version"), module(host, "version", "nvidia-uvm")) == (version, version)
    assert (module(host, "license") == "NVIDIA") == (module_type == "proprietary")
    assert host.check_output("find /usr/lib /usr/lib64 -name 'libnvidia-ml.so.*.*' -printf '%f\\n' | sort -u") == (
        f"libnvidia-ml.so.{version}"
    )
    host.run_expect([0], "dnf --disablerepo='*' check" if uses_dnf(host) else "apt-get check")
    if not uses_dnf(host):
        assert host.check_output("dpkg --audit") == ""  # it exits with 0 whatever it finds


def upgrade_everything(host):
    apt = "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -y dist-upgrade"
    host.run_expect([0], "dnf -y upgrade" if uses_dnf(host) else apt)


def is_gone(host):
    assert not versions(host)
    assert not {"nvlsm", "nvidia-fabricmanager-direct"}.intersection(packages(host))
    assert host.check_output("find /lib/modules/ /usr/lib /usr/lib64 -name 'nvidia*.ko*' -o -name 'libcuda.so*'") == ""
    left = "/etc/apt/preferences.d /etc/apt/sources.list.d/*cuda* /etc/yum.repos.d /etc/dnf /var/lib/gpunode"
    assert host.run(f"find {left} -type f -name '*gpunode*' -o -name driver.json -o -name '*.module'").stdout == ""
    assert "nvidia" not in host.run("cat /etc/dnf/dnf.conf; apt-mark showhold").stdout


def is_refused(name, host, cause, **given):
    """The run fails with this cause, and leaves packages, repositories and pins as they were."""
    files = "find /etc/apt /etc/dnf /etc/yum.repos.d /etc/dkms /var/lib/gpunode -type f -exec md5sum {} + | sort"
    before = packages(host), host.run(files).stdout
    done = run(name, **given)
    assert done.rc != 0 and cause in done.text, done.output
    assert (packages(host), host.run(files).stdout) == before
