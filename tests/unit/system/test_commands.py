"""Does a unit launch nvidia-persistenced? A miss leaves two owners; a false hit can switch off an innocent unit."""

import pytest

from plugins.module_utils.concerns.persistenced import probe as persistenced
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import DAEMON

FILES = {
    "/etc/default/gpu": f'# site\nPROGRAM="{DAEMON}"\n',
    "/opt/gpu/inner.sh": f"#!/bin/bash\n{DAEMON} --verbose\n",
    "/opt/gpu/plain.sh": "nvidia-persistenced\n",
    "/opt/gpu/agent.py": "#!/usr/bin/python3\n'''\nnvidia-persistenced\n'''\n",
    "/usr/local/bin/gpu-up": "#!/usr/bin/env bash\nnvidia-persistenced\n",
    "/usr/bin/gpu-init": "#!/bin/sh\nnvidia-persistenced\n",
}
# @ stands for the daemon's name.
UNITS_THAT_LAUNCH = [
    "ExecStart=/usr/bin/@ --user @",
    "ExecStart=@",
    "ExecStart=-/usr/bin/@",
    "ExecStart=+/usr/bin/@",
    'ExecStart="/usr/bin/@" --verbose',
    "ExecStart=/usr/bin/@ \\\n  --verbose",
    "ExecStartPre=/usr/bin/@\nExecStart=/bin/true",
    "ExecStart=/bin/true\nExecStartPost=/usr/bin/@",
    "Type=oneshot\nExecStart=/sbin/modprobe nvidia ; /usr/bin/@",
    "ExecStart=/usr/bin/env LD_LIBRARY_PATH=/opt/lib @",
    "ExecStart=/usr/sbin/chroot /run/nvidia/driver @",
    "ExecStart=/bin/sh -c @",
    "ExecStart=/bin/sh -c 'touch /run/tuned && @ --verbose'",
    'ExecStart=/bin/bash -lc "modprobe nvidia; exec /usr/bin/@"',
    "ExecStart=/bin/sh -c 'P=/usr/bin/@; $P'",
    "ExecStart=/bin/sh -c 'P=/usr/bin/@; exec $$P'",
    'Environment="A=b c" P=/usr/bin/@\nExecStart=/usr/bin/env ${P}',
    "EnvironmentFile=-/etc/default/gpu\nExecStart=/bin/sh -c 'exec $PROGRAM'",
    "ExecStart=/opt/gpu/inner.sh",
    "ExecStart=/bin/bash -e /opt/gpu/plain.sh",
    "ExecStart=gpu-up",
    "WorkingDirectory=/opt/gpu\nExecStart=/bin/bash inner.sh",
]
UNITS_THAT_DO_NOT = [
    "ExecStart=/usr/bin/nvidia-smi -pm 1",
    "ExecStart=/usr/bin/@ --version",
    "ExecStart=/usr/bin/@-exporter",
    "ExecStart=/bin/systemctl start @",
    "ExecStart=/bin/mkdir -p /run/@",
    "ExecStart=/usr/bin/docker run --rm driver @",
    "User=@\nExecStart=/bin/true\nExecStop=/usr/bin/pkill @",
    "#ExecStart=/usr/bin/@\nExecStart=/bin/true",
    "ExecStart=/usr/bin/@\nExecStart=\nExecStart=/bin/true",
    "ExecStart=/bin/sh -c 'until pgrep -f @; do sleep 1; done'",
    "ExecStart=/opt/gpu/agent.py",
    "ExecStart=/opt/gpu/deleted.sh",
]
SCRIPTS_THAT_LAUNCH = [
    "@",
    "set -eu\n/usr/bin/@ --verbose || true",
    "@ &",
    "@ # keep the GPUs awake",
    "@ # don't remove",
    "@ \\\n  --verbose",
    "@ >/dev/null 2>&1",
    "@>/dev/null",
    "@ &>>/var/log/gpu.log",
    "@ 2>&1 | tee -a /var/log/gpu.log",
    "(cd / && @)",
    "{ @; } >/dev/null",
    "out=$(@ 2>&1)",
    "exec @",
    "sudo @",
    "sudo -E -u root /usr/bin/@",
    "nohup setsid @ &",
    "command @",
    "env -i PATH=/usr/bin @",
    "LD_LIBRARY_PATH=/opt/lib @",
    "timeout -k 5 30s @",
    "nice -n 5 @",
    "ionice -c 3 @",
    "taskset -c 0 @",
    "numactl --cpunodebind=0 @",
    "stdbuf -oL @",
    "flock -w 5 /run/lock/gpu @",
    "flock /run/lock/gpu -c '@ --verbose'",
    "runuser -u gpu -- @",
    "su gpu -c '/usr/bin/@ --verbose'",
    "sudo sh -c '@ --verbose'",
    "sudo -u gpu bash -c '@ --verbose'",
    "timeout 30 sh -c '@ --verbose'",
    'eval "@ --verbose"',
    "start-stop-daemon --start --quiet --exec /usr/bin/@ -- --user gpu",
    'BIN=/usr/bin\nP="$BIN/@"\nexec "${P}"',
    'P="@ --verbose"\n$P',
    'readonly P=/usr/bin/@\n"$P"',
    'declare -r P=/usr/bin/@\n"$P"',
    '"${P:-/usr/bin/@}"',
    'P=$(command -v @)\n"$P"',
    "P=`which @`\n$P",
    '. /etc/default/gpu\n"$PROGRAM"',
    "pgrep -f @ >/dev/null || @",
    "if ! pidof @; then @; fi",
    "if ! @; then\n  exit 1\nfi",
    "[ -x /usr/bin/@ ] && /usr/bin/@",
    "for try in 1 2 3; do @ && break; done",
    'case "$1" in\n  start) @ ;;\n  stop) pkill @ ;;\nesac',
    "up() {\n  @\n}\nup",
    "function up { @; }\nup",
    "/opt/gpu/inner.sh",
    '"$(dirname "$0")/inner.sh"',
    'HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\n"$HERE/inner.sh"',
    "cd /opt/gpu\n./inner.sh",
    "source /opt/gpu/plain.sh",
    "gpu-up",
    "gpu-init",
    "/opt/gpu/start\n@",
    "cat >/etc/motd <<EOF\nit's ready\nEOF\n@",
    "cat <<-'EOF'\n\ttext\n\tEOF\n@",
    "read -r a <<<word\n@",
    "mask=$((1 << bit))\n@",
]
SCRIPTS_THAT_DO_NOT = [
    "# @",
    "true # then; @",
    "true # don't do this; @",
    "echo @",
    'echo "first; @"',
    "logger -t @ ready",
    "pgrep -x @",
    "sudo pkill @",
    "kill $(pidof @)",
    "ps ax | grep @",
    "systemctl restart @",
    "service @ start",
    "command -v @",
    "command -v @ >/dev/null 2>&1 || exit 0",
    "if ! command -v @ &>/dev/null; then exit; fi",
    "command -V @",
    "which @",
    "test -x /usr/bin/@",
    "[[ -x /usr/bin/@ ]]",
    "@ --version",
    "@ --help | head",
    "version=$(@ -v)",
    "P=/usr/bin/@",
    "P=$(command -v @)\necho $P",
    "sudo -u @ nvidia-smi",
    "sudo --user @ nvidia-smi",
    "useradd --system @",
    "rm -rf /var/run/@",
    "echo up >/var/log/@",
    "{ date; } >/var/log/@",
    "start-stop-daemon --stop --exec /usr/bin/@",
    "for name in @ dcgm; do systemctl start $name; done",
    "UNITS=(@ nvidia-fabricmanager)\nsystemctl start ${UNITS[0]}",
    "PACKAGES=(\n  nvidia-smi\n  @\n)",
    'case "$1" in\n  @) echo daemon ;;\nesac',
    'case "$1" in\n  dcgm|@) echo daemon ;;\nesac',
    "cat >/tmp/later <<EOF\n@\nEOF",
    "cat <<'END'\n/usr/bin/@\nEND",
    'echo "Now run:\n  @ --verbose\nby hand."',
    "apt-get install -y \\\n  @",
    "/opt/gpu/start",
]


def found_by(host, lines):
    for path, text in FILES.items():
        host.put(path, text)
    host.service("vendor.service", lines.replace("@", "nvidia-persistenced"))
    return [each.how for each in persistenced.probe(host, Units(host)).owners]


def wrapper(host, script):
    host.put("/opt/gpu/start", "#!/bin/bash\n" + script.replace("@", "nvidia-persistenced") + "\n")
    return "ExecStart=/opt/gpu/start start"


@pytest.mark.parametrize("lines", UNITS_THAT_LAUNCH)
def test_a_unit_launches_it(image, lines):
    assert found_by(image, lines) in (["direct"], ["script"])


@pytest.mark.parametrize("lines", UNITS_THAT_DO_NOT)
def test_a_unit_does_not_launch_it(image, lines):
    assert found_by(image, lines) == []


@pytest.mark.parametrize("script", SCRIPTS_THAT_LAUNCH)
def test_a_script_launches_it(image, script):
    assert found_by(image, wrapper(image, script)) == ["script"]


@pytest.mark.parametrize("script", SCRIPTS_THAT_DO_NOT)
def test_a_script_does_not_launch_it(image, script):
    assert found_by(image, wrapper(image, script)) == []


def test_an_owner_names_its_command_and_its_other_work_and_nothing_is_run(image):
    image.service("vendor.service", wrapper(image, "set -e\necho up\nmount /scratch\n@ --verbose\nnvidia-smi -ac 1,2"))
    (found,) = persistenced.probe(image, Units(image)).owners
    assert found.command == "nvidia-persistenced --verbose (in /opt/gpu/start)"
    assert found.other_commands == ("mount", "nvidia-smi")
    assert image.calls == []
