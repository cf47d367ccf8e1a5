"""nvidia_settings alone, through a change of ECC mode. The rest of its life cycle is in molecule/sharing."""

from tests.lab import controller, nodes, verify

QUERY = "--query-gpu=ecc.mode.current,ecc.mode.pending,compute_mode,power.limit --format=csv,noheader"


def test_ecc_waits_for_consent_and_comes_back_when_it_is_emptied(boot):
    node = boot("settings", "stock-enabled")
    given = {"nvidia_settings_compute_mode": "Exclusive Process", "nvidia_settings_ecc": False}
    run = controller.role(["settings"], "nvidia_settings", "--diff", variables=given)
    assert run.rc == 0, run.output
    assert "+0000:10:00.0 ecc: off" in run.output
    assert "A reboot is due: a change of ECC mode is pending on 0000:10:00.0." in run.text
    assert verify.smi(node, QUERY) == "Enabled, Disabled, Exclusive_Process, 70.00 W"

    nodes.reboot("settings")
    assert verify.smi(node, QUERY) == "Disabled, Disabled, Exclusive_Process, 70.00 W"
    verify.smi(node, "-c 0")
    assert verify.findings(node)[1].get("health.settings_drift") == "warn"

    given = {**dict.fromkeys(given, ""), "nvidia_settings_power_limit": "65W", "gpunode_reboot": True}
    run = controller.role(["settings"], "nvidia_settings", variables=given)
    assert run.rc == 0, run.output
    assert verify.smi(node, QUERY) == "Enabled, Enabled, Default, 65.00 W"
    assert not node.file("/var/lib/gpunode/settings.json").exists
