"""A node with four A10Gs and MPS.

Its daemon's answers and statuses are those of nvidia-cuda-mps-control 550.163.01; test_mps_contract.py compares them.
That lists no client without a GPU, so the lists of clients follow its manual.
"""

import json
import os
from dataclasses import asdict

from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.mps.config import read_config
from tests.unit import live_node
from tests.unit.builders import role_variables

UNIT = "gpunode-mps.service"
CONTROL, SERVER = "/usr/bin/nvidia-cuda-mps-control", "/usr/sbin/nvidia-cuda-mps-server"
OF_A_SERVER = (
    *("get_server_status", "get_client_list", "shutdown_server"),
    *("set_active_thread_percentage", "set_device_pinned_mem_limit"),
)
UUIDS = [f"GPU-{str(index) * 8}-0000-0000-0000-{'0' * 12}" for index in range(4)]


def variables(**given):
    others = {"settings_change": False, "settings_rules": [], "mig_layout": []}
    neighbours = {name: given.pop(name, default) for name, default in others.items()}
    return {**role_variables("nvidia_mps_", **{"enabled": True, **given}), **neighbours}


class Machine:
    def __init__(self, root):
        self.host = live_node.build(root, gpus=len(UUIDS))
        self.modes, self.mig, self.jobs = dict.fromkeys(UUIDS, "Default"), set(), set()
        self.sent, self.servers, self.environment, self.deaf_to = [], {}, None, "nothing"
        self.percentage, self.memory, self.starts = 100.0, {}, True
        self.keeps_modes = False
        self._scripted, self.host.run = self.host.run, self._run
        self.host.put(CONTROL)
        self.host.put(SERVER)
        self.host.put("/tmp/.keep")
        for directory in ("/usr", "/usr/sbin", "/usr/lib", "/usr/lib/x86_64-linux-gnu"):
            os.chmod(self.host.root + directory, 0o755)
        self.host.chmod("/tmp", 0o1777)

    def store(self, concern, config):
        self.host.put(f"/etc/gpunode/{concern}.json", json.dumps({"schema": 1, **config}))

    def declare(self, **given):
        config = read_config(variables(**given))
        self.store("mps", asdict(config))
        return config

    def daemon(self, pid, unit):
        self.host.process(pid, f"0::/system.slice/{unit}", (CONTROL, "-d"), "nvidia-cuda-mps")

    def client(self, pid, status="ACTIVE"):
        self.host.process(pid, "0::/system.slice/train.service", ("python",), "python")
        self.servers[900] = (status, [pid])

    def crash(self):
        self.host.remove_tree("/proc/800")
        self.environment, self.percentage, self.memory, self.servers = None, 100.0, {}, {}

    def systemctl(self):
        return [each.line for each in self.host.calls if each.line.endswith(UNIT) and "reset-failed" not in each.line]

    def _report(self):
        jobs = dict.fromkeys(self.jobs, "<process_info><type>C</type></process_info>")
        gpus = (
            f'<gpu id="00000000:{0x10 + index:X}:00.0"><product_name>NVIDIA A10G</product_name><uuid>{uuid}</uuid>'
            f"<minor_number>{index}</minor_number><fb_memory_usage><total>23028 MiB</total></fb_memory_usage>"
            f"<mig_mode><current_mig>{'Enabled' if uuid in self.mig else 'Disabled'}</current_mig></mig_mode>"
            f"<compute_mode>{self.modes[uuid]}</compute_mode><processes>{jobs.get(uuid, '')}</processes></gpu>"
            for index, uuid in enumerate(UUIDS)
        )
        return f"<nvidia_smi_log>{''.join(gpus)}</nvidia_smi_log>"

    def _answer(self, command, *words):
        if command == "set_default_active_thread_percentage" and float(words[0]) <= 100:
            self.percentage = float(words[0])
        if command == "set_default_device_pinned_mem_limit":
            self.memory.update({words[0]: int(words[1][:-1])} if words[0].isdigit() else {"0": 0})
        if command.endswith("default_active_thread_percentage"):
            return [f"{self.percentage:.1f}"]
        if command == "get_default_device_pinned_mem_limit" and (size := self.memory.get(words[0])):
            return [f"{size // 1024}G" if size >= 1024 else f"{size}M"]
        if command in OF_A_SERVER and int(words[0]) not in self.servers:
            return [f"Server {words[0]} not found"]
        if command in ("get_server_status", "get_client_list"):
            status, clients = self.servers[int(words[0])]
            return [status] if command == "get_server_status" else clients
        return list(self.servers) if command == "get_server_list" else []

    def _run(self, argv, timeout=30, env=None, stdin=""):
        if argv[0].endswith("nvidia-smi") and "-c" in argv and self.keeps_modes:  # nvidia-smi 550.163.01
            return Result(0, f"Setting compute mode to {argv[4]} is not supported.\n")
        if argv[0].endswith("nvidia-smi") and "-c" in argv:
            self.modes.update(dict.fromkeys(argv[2].split(","), argv[4].title()))
            return Result(0)
        if argv[0].endswith("nvidia-smi"):
            return Result(0, self._report())
        if not argv[0].endswith("nvidia-cuda-mps-control"):
            return self._scripted(argv, timeout, env)
        if "-d" in argv and not self.starts:
            return Result(1)
        if "-d" in argv:
            self.environment = env
            self.daemon(800, UNIT)
            self.host.put(f"{env['CUDA_MPS_PIPE_DIRECTORY']}/control_lock")
            return Result(0)
        if not self.environment:
            return Result(1, err="Cannot find MPS control daemon process\n")
        lines = [line for line in stdin.splitlines() if self.deaf_to not in line]
        self.sent += [line for line in lines if not line.startswith("get_")]
        return Result(0, "".join(f"{each}\n" for line in lines for each in self._answer(*line.split())))
