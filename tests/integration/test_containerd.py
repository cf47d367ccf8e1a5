"""Real containerd judges the results: `config dump` of three releases, and the daemon's CRI plugin on a node."""

import tomllib
from dataclasses import replace

import pytest

from plugins.module_utils.base.host import Host
from plugins.module_utils.base.layout import RELOAD_DUE
from plugins.module_utils.concerns.toolkit.engines import tables
from plugins.module_utils.concerns.toolkit.engines.probe import engines as probes
from tests.lab import controller, engines, verify
from tests.lab.shell import run
from tests.unit.toolkit.files import CRI_2, CRI_3, MAIN, RUNC_V2, RUNTIME, configured, engine
from tests.unit.toolkit.test_containerd import SITE, TABLE

RECORD = "/var/lib/gpunode/engines/containerd.json"
CNI = f'version = 2\n{TABLE}.cni]\nconf_dir = "/srv/cni"\n'
DOTTED = f'version = 2\n{TABLE}]\ncni.conf_dir = "/srv/cni"\ncontainerd.runtimes.runc.runtime_type = "{RUNC_V2}"\n'
INLINE = f'version = 2\n{TABLE}]\ncontainerd = {{ snapshotter = "native" }}\n'
LAYOUTS = {
    "no file": {},
    "empty": {"config.toml": ""},
    "only CNI": {"config.toml": CNI},
    "a site's": {"config.toml": SITE},
    "CRLF": {"config.toml": SITE.replace("\n", "\r\n")},
    "dotted keys": {"config.toml": DOTTED},
    "inline table": {"config.toml": INLINE},
    "another case": {"config.toml": SITE.replace("SystemdCgroup = true", 'binaryName = "/usr/bin/runc"')},
    "imports": {"config.toml": 'imports = ["ROOT/conf.d/*.toml"]\n' + CNI, "conf.d/a.toml": SITE},
    "other imports": {"config.toml": 'imports = ["a.toml"]\n' + SITE, "a.toml": 'version = 2\n[debug]\nlevel = "warn"'},
    "kubeadm": None,
}


@pytest.mark.parametrize("suite", engines.CONTAINERD_SUITES)
@pytest.mark.quick
def test_the_dump_gains_the_runtime_and_loses_nothing(suite, tmp_path):
    program, version = engines.containerd(suite)
    plugin = CRI_2 if version.startswith("1.") else CRI_3
    defaults = run(program, "config", "default").replace("SystemdCgroup = false", "SystemdCgroup = true")
    for name, layout in LAYOUTS.items():
        root = tmp_path / name.replace(" ", "-")
        (root / "conf.d").mkdir(parents=True)
        found = engine("containerd", version, config_file=f"{root}/config.toml")

        def dump(files, root=root, found=found):
            (root / "config.toml").unlink(missing_ok=True)
            for path in (each for each in files if each.endswith(".toml")):
                (root / path).write_bytes(files[path].encode())
            printed = probes.print_settings(Host(), replace(found, program=str(program)))
            assert printed.ok, printed.complaint
            return printed.out

        texts = {"config.toml": defaults} if layout is None else layout
        files = {f"{root}/{path}": text.replace("ROOT", str(root)) for path, text in texts.items()}
        before = tomllib.loads(dump(files))["plugins"][plugin]
        merged = configured(found, files, default_runtime=True, cdi=True)
        printed = dump(merged)
        after, seen = tomllib.loads(printed)["plugins"][plugin], probes.with_settings(found, printed)
        assert (seen.runtime_configured, seen.default_runtime) == (True, "nvidia"), name
        assert after.get("enable_cdi") is (None if version.startswith("1.6") else True), name

        ours, runc = after["containerd"]["runtimes"].pop("nvidia"), after["containerd"]["runtimes"]["runc"]
        assert (ours["runtime_type"], ours["options"]["BinaryName"]) == (runc["runtime_type"], RUNTIME), name
        assert ours["options"].get("SystemdCgroup", False) == runc.get("options", {}).get("SystemdCgroup", False), name
        # Spelled out, the built-in runc no longer lists its zero values.
        lost = {each["key"][-1] for each in tables.changes(after, before) if each["after"]}
        assert lost <= {"default_runtime_name", "sandbox_mode"}, name
        assert tomllib.loads(dump(configured(found, merged, present=False)))["plugins"][plugin] == before, name


def module(**arguments):
    return {"gpunode.core.container_engine": {"engine": "containerd", **arguments}}


def cri_status(node):
    return node.check_output("ctr plugins ls | awk '$2 == \"cri\" {print $4}'")


def test_a_kubernetes_node_from_refusal_to_removal(boot, tmp_path):
    node = boot("n", "kubernetes", docker=True)
    node.run_expect([0], f"""printf '\\n[debug]\\naddress = "/run/containerd/debug.sock"\\n' >>{MAIN}""")
    original, before = node.file(MAIN).content_string, verify.snapshot(node)
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['tomlkit'] = None\n")
    refused = controller.provision(["n"], env={"PYTHONPATH": str(tmp_path)})
    assert refused.rc != 0 and "pip install tomlkit" in refused.text, refused.output
    assert verify.snapshot(node) == before

    node.run_expect(
        [0], "cp /usr/bin/sleep /tmp/containerd-shim-runc-v2 && systemd-run -u pod /tmp/containerd-shim* 1h"
    )
    variables = {"nvidia_container_toolkit_default_runtime": True}
    done = controller.provision(["n"], variables=variables)
    assert done.rc == 0 and "containerd needs a restart" in done.text, done.output
    assert verify.findings(node) == (1, {"toolkit.engine_config": "warn", "toolkit.engine_restart_due": "warn"})

    node.run_expect([0], "systemctl stop pod")
    done = controller.role(["n"], "nvidia_container_toolkit", variables=variables)
    assert "(item=containerd)" in done.text and done.changed == 1, done.output
    assert (verify.findings(node), cri_status(node)) == ((0, {}), "ok")
    assert "DefaultRuntimeName:nvidia" in node.check_output("journalctl -I -u containerd")
    assert node.file("/var/lib/rancher/k3s/agent/etc/containerd/config.toml").contains('name = "nvidia"')

    # `config dump` passes a default that does not exist, and the daemon starts, but without CRI.
    kept = node.file(MAIN).content_string
    spoil = f'sed -i \'s/"before": null, "after": "nvidia"/"before": "gone", "after": "nvidia"/\' {RECORD}'
    steps = [
        {"ansible.builtin.shell": f"cp {RECORD} /tmp/record && {spoil}"},
        {**module(state="absent"), "ignore_errors": True},
        {"ansible.builtin.shell": f"cp {MAIN} /tmp/rolled-back && cp /tmp/record {RECORD}"},
        {**module(state="absent"), "check_mode": True},
        {"ansible.builtin.command": f"cmp {MAIN} /tmp/rolled-back"},
        module(state="absent"),
    ]
    done = controller.tasks(["n"], steps, "--diff")
    assert done.rc == 0 and "Its CRI plugin did not load" in done.text and "runs again" in done.text, done.output
    assert done.output.count('.containerd.default_runtime_name = "nvidia"') == 2
    assert node.file("/tmp/rolled-back").content_string == kept
    assert (node.file(MAIN).content_string.split(), cri_status(node)) == (original.split(), "ok")

    # The entry that a removed GPU Operator leaves behind, on a node that is to do without our CDI units.
    entry = f'{TABLE}.containerd.runtimes.nvidia.options]\nBinaryName = "/usr/local/nvidia/toolkit/gone"'
    node.run_expect([0], f"echo '{entry}' >>{MAIN}")
    done = controller.role(["n"], "nvidia_container_toolkit", variables={"nvidia_container_toolkit_cdi": False})
    assert done.rc == 0 and node.file(MAIN).contains(f'BinaryName = "{RUNTIME}"'), done.output
    assert "gpunode" not in node.check_output("systemctl show -p ExecStart nvidia-cdi-refresh.service")
    assert not node.file(RELOAD_DUE).exists

    # `config dump` passes this too. The doctor tells from the file, and from the daemon once that has read it.
    node.run_expect([0], f"""sed -i '/grpc.v1.cri"\\]/a systemd_cgroup = true' {MAIN} && grep systemd_cgroup {MAIN}""")
    assert verify.findings(node)[1]["toolkit.engine_config"] == "fail"
    refused = controller.role(["n"], "nvidia_container_toolkit")
    assert refused.changed == 0 and "the obsolete systemd_cgroup" in refused.text, refused.output
    node.run_expect([0], "systemctl restart containerd")
    assert cri_status(node) == "error"
    assert "`systemd_cgroup` only works for runtime" in node.run("gpunode doctor").stdout
