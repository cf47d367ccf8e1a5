"""A kernel's context takes memory from a job that starts meanwhile, so by default none runs where one may start."""

import json

import pytest

from plugins.module_utils.workflows.doctor.probe.full_probe import diagnose

STARTED = json.dumps([{"address": "", "outcome": "ok"}])


def busy_gpu(node):
    report = node.run(["nvidia-smi -q -x"]).out
    job = "<processes><process_info><pid>9</pid><type>C</type></process_info>"
    node.answer("nvidia-smi -q -x", report.replace("<processes>", job, 1))


IN_SERVICE = {
    "Slurm runs here": lambda node: node.process(20, "0::/system.slice/slurmd.service", ("slurmd",), "slurmd"),
    "containers run here": lambda node: node.process(20, "0::/system.slice/docker-0123456789ab.scope", ("sh",), "sh"),
    "another GPU is at work": busy_gpu,
    "cannot see whether a scheduler": lambda node: node.put("/proc/self/status"),
}


def examined(node, **options):
    """The number of GPUs that the child was given a kernel for, and the finding."""
    node.answer("GPUNODE_CUDA_CHECK", STARTED)
    findings = diagnose(node, "", False, **options)["findings"]
    (child,) = (each.line for each in node.calls if "GPUNODE_CUDA_CHECK" in each.line)
    return child.count("0000:"), next(each for each in findings if each["id"] == "health.cuda_failed")


@pytest.mark.parametrize("sign", IN_SERVICE)
def test_a_node_in_service_gets_no_kernel_and_no_pass(node, sign):
    IN_SERVICE[sign](node)
    kernels, finding = examined(node)
    assert (kernels, finding["status"]) == (0, "skip")
    assert sign in finding["evidence"][-1]


@pytest.mark.parametrize(("options", "kernels"), [({}, 8), ({"cuda_kernel": False}, 0)])
def test_a_node_out_of_service_gets_it_unless_told_otherwise(node, options, kernels):
    assert examined(node, **options)[0] == kernels


def test_a_kernel_that_is_asked_for_still_spares_a_busy_gpu(node):
    IN_SERVICE["Slurm runs here"](node)
    busy_gpu(node)
    assert examined(node, cuda_kernel=True)[0] == 7
