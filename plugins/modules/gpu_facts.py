#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather the state of an NVIDIA GPU node
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Reads GPUs, driver, kernels, device nodes, the owners of nvidia-persistenced, engines and toolkit in one execution.
  - Needs no driver. It runs C(nvidia-smi) only when the module is loaded, and only after it has looked at the
    device nodes, because C(nvidia-smi) creates those that are missing.
  - Credentials in repositories' addresses, command lines and other programs' messages are masked.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.saved_driver_root
options:
  smi_timeout:
    description: Seconds that C(nvidia-smi) may take before it is reported as hung.
    type: int
    default: 30
"""

EXAMPLES = r"""
- name: Look at the node
  gpunode.core.gpu_facts:

- name: Count its GPUs
  ansible.builtin.debug:
    msg: "{{ ansible_facts['gpunode']['gpus'] | length }} GPUs"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    gpunode:
      description: >-
        The node's state. Text that was not found is empty, and a value that C(nvidia-smi) does not give is null.
        Secrets are masked in command lines, other programs' messages and repositories' addresses. Keys that are not
        listed here may change.
      type: dict
      contains:
        gpus:
          description: >-
            The GPUs on the PCI bus, without SR-IOV virtual functions. Each has C(address), C(device_id),
            C(subsystem_id), C(name) and the bound C(driver).
          type: list
        nvswitches:
          description: The NVSwitches on the PCI bus, with the same keys.
          type: list
        driver:
          description: >-
            Has C(root), C(library_version), C(library_directory), C(programs), C(loaded_version), C(loaded_type),
            C(loaded_modules), C(nouveau_blocked) and C(nouveau_in_use). C(own_dev) is true if the root is a
            container's with device nodes of its own.
          type: dict
        kernels:
          description: >-
            Names the C(running) and the C(boot) kernel. Each of the C(installed) ones has C(release), C(headers),
            C(initramfs) and C(module). A module has C(path) and C(companions), and for those two kernels also
            C(version), C(type) and C(built_for).
          type: dict
        devices:
          description: >-
            The device nodes that the loaded driver should have, with C(path), C(major), C(minor), C(linked) and
            C(status). The status is V(ok), V(missing), V(stale), or V(contained) if the node is right only under the
            driver's root.
          type: list
        gpu_holders:
          description: >-
            The processes that have an NVIDIA device open, daemons included. Each has C(pid), C(name), C(unit) and the
            GPUs' C(minors).
          type: list
        smi:
          description: >-
            What C(nvidia-smi) reported. It runs only when the module is loaded, so C(status) is V(not_run), V(ok),
            V(failed) or V(timed_out). The other keys are C(error), C(driver_version), C(cuda_version),
            C(corrupt_inforom) and C(gpus). A GPU has C(address), C(name), C(uuid), C(minor), C(memory_mib),
            C(persistence), C(mig), C(compute_mode), C(fabric_state), C(fabric_status), its health readings as
            C(condition), and C(mig_devices). A MIG device has C(index), C(profile), C(uuid), C(memory_mib),
            C(gpu_instance), C(compute_instance), C(gpu_instance_minor) and C(compute_instance_minor).
          type: dict
        persistenced:
          description: >-
            Has the C(socket), the running C(daemons) with C(pid), C(unit), C(arguments) and C(in_container), and the
            C(owners) that start one, with C(unit), C(file), C(how), C(command), C(enabled) and C(role).
          type: dict
        fabric:
          description: >-
            C(installed) gives the driver version that each of C(manager), C(nvlsm) and C(imex) is made for.
            C(bridges) lists the PCI functions that manage NVLink 5 switches. C(units) gives C(file), C(masked) and
            C(status) for C(manager) and C(imex).
          type: dict
        peermem:
          description: >-
            Says whether nvidia-peermem is C(wanted), and with C(rdma) whether the node has an RDMA stack or adapter.
          type: dict
        parts:
          description: >-
            Has a key for each of C(settings), C(mig), C(mps), C(gres) and C(dcgm) that is set up on the node.
          type: dict
        mps:
          description: >-
            Has the paths of C(control) and C(server), the control C(daemons), and the C(limits) and C(servers) of the
            role's own daemon.
          type: dict
        dcgm:
          description: >-
            C(program) is the path of C(nv-hostengine), and C(managed) is true if this collection installed it.
          type: dict
        engines:
          description: >-
            The installed engines, of V(docker), V(docker-snap), V(containerd), V(crio), V(podman), V(k3s) and
            V(rke2).
          type: list
        docker:
          description: >-
            Has C(config_file), C(config_error), C(runtime_configured), C(running), C(runtimes), C(default_runtime)
            and C(running_containers).
          type: dict
        toolkit:
          description: Has the container toolkit's C(version), and the paths of its C(runtime), C(ctk) and C(hook).
          type: dict
        kept:
          description: >-
            The settings from earlier runs. C(records) has each role's variables, C(shown) has those that the
            collection's other files reveal, and C(driver_root) is the saved root.
          type: dict
        platform:
          description: Has the system's C(id), C(version), C(codename), C(name) and C(architecture).
          type: dict
"""

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer
from ..module_utils.base import values
from ..module_utils.base.host import Host
from ..module_utils.registry import probes
from ..module_utils.workflows.provision import probe as kept
from ..module_utils.workflows.provision.facts import as_facts


def gather(host: Host, module: NodeModule) -> dict[str, Any]:
    root, timeout = values.optional_driver_root(module.params["driver_root"]), module.params["smi_timeout"]
    facts = as_facts(probes.everything(host, root, timeout))
    return {"ansible_facts": {"gpunode": {**facts, "kept": kept.probe(host)}}}


def main() -> None:
    options = {"driver_root": {"type": "str"}, "smi_timeout": {"type": "int", "default": 30}}
    answer(NodeModule(options), gather, reads_only=True)


if __name__ == "__main__":
    main()
