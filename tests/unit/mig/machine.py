"""A node that can be cut into MIG instances, with the real nvidia-smi and a scripted systemd."""

import re

from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.mig.apply import Partitioner
from plugins.module_utils.concerns.mig.config import parse_layout
from tests.unit.builders import Tree
from tests.unit.real_smi import GpuTree


class Machine(GpuTree):
    def __init__(self, root, profile, gpus=2):
        super().__init__(root, profile, gpus)
        self.active, self.before_call = set(), lambda line: None

    def mknod(self, path, major, minor, mode, owner):
        self.device(path, major, minor, mode)

    def run(self, argv, timeout=30, env=None):
        scripted, line = Tree.run(self, argv, timeout, env), " ".join(argv)
        self.before_call(line)
        if scripted.rc != 127:
            return scripted
        if argv[0].endswith("nvidia-smi"):
            return self.smi(" ".join(argv[1:]))
        if argv[0] == "rmmod":
            self.remove_tree(f"/sys/module/{argv[1]}")
        if line.startswith("systemctl st"):
            (self.active.add if argv[1] == "start" else self.active.discard)(argv[-1])
        listed = self.active if "list-units" in line else ()
        return Result(0, "".join(f"{unit} loaded active running\n" for unit in listed))

    def cut(self, *entries, check=False):
        self.calls.clear()
        gpus = Partitioner(self, parse_layout("layout", entries), "")
        gpus.predict() if check else gpus.apply()
        return gpus

    def changes(self):
        """The calls since the last `cut` began that may have changed something."""
        marks = (" -mig ", " -r ", " -pm ", " -c", " -d", "systemctl st", "rmmod", "modprobe nv", " boot ")
        lines = (each.line.replace("/usr/bin/", "") for each in self.calls)
        return [line for line in lines if any(mark in f"{line} " for mark in marks)]

    def layouts(self):
        """From the library's own state: None with MIG off, else each GPU instance's name, start and parts."""
        names = {number: name for name, number in re.findall(r"MIG (\S+) +(\d+)", self.smi("mig -lgip").out)}
        modes = self.smi("--query-gpu=mig.mode.current --format=csv,noheader").out.split()

        def instances(address):
            for line in self.read(f"/run/lab/gpu-{address}-instances").splitlines():
                _, profile, start, *parts = line.split()
                yield names[profile], int(start), sorted(filter(None, map(int, parts)))

        return [sorted(instances(at)) if mode == "Enabled" else None for at, mode in zip(self.addresses, modes)]

    def holder(self, index, pid, name, unit):
        self.process(pid, f"0::/system.slice/{unit}", comm=name)
        self.link(f"/proc/{pid}/fd/3", f"/dev/nvidia{len(self.addresses) - 1 - index}")

    def reboot(self):
        for path in self.paths("/run/lab", "gpu-*"):
            if not path.endswith("-persistence"):
                self.remove(path)
        self.remove_tree("/run/gpunode")
