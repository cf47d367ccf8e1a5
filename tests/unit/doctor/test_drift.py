"""Drift on the controller. tests/integration/test_drift.py holds it to `provision` on nodes."""

import json
from collections import defaultdict
from dataclasses import replace

import pytest
import yaml

from plugins.module_utils.base import layout
from plugins.module_utils.base.actions import Action
from plugins.module_utils.base.changes import RemoveFile, WriteFile
from plugins.module_utils.base.plan import PHASES
from plugins.module_utils.concerns.settings.state import Tuning
from plugins.module_utils.system.gpus.state import Holder
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.provision import facts
from plugins.module_utils.workflows.provision.schedule import provisioned
from plugins.plugin_utils import run_plan, undeclared
from plugins.plugin_utils.drift import difference, trials
from plugins.plugin_utils.drift.difference import Difference, as_result
from plugins.plugin_utils.fleet import page, report, text
from plugins.plugin_utils.planning import BY_NAME
from tests.unit import fleets
from tests.unit.builders import CHECKOUT, changed
from tests.unit.provision.nodes import BASE, CONCERNS, Node, record_path

SILENT = {"mig": {"layout": []}, "settings": {"rules": []}}
# The arguments of the roles' tasks that a trial does without.
NOT_GIVEN = {
    "container_engine": {"toolkit_changed"},
    "node_dcgm": {"packages"},
    "node_gdrcopy": {"checksums"},
    "node_mps": {"was_down"},
    "node_toolkit": {"install"},
    "slurm_gres": {"detect", "state"},
}


def differing_files(node, **variables):
    planner = node.planner(variables)
    run = run_plan.plan_run(planner, [BY_NAME[name] for name in CONCERNS], [], {})
    records = [
        each for each in trials.files_in_doubt(run, {}) if each.path.endswith(("variables.json", "waivers.json"))
    ]
    on_record = {
        role: json.loads(node.host.read(record_path(role)))["variables"]
        for role in (each.role for each in provisioned())
        if node.host.exists(record_path(role))
    }
    return list(difference.of_files(records, {}, on_record, node.state))


def test_a_record_gives_both_values_of_a_variable(image):
    node = Node(image)
    node.run(nvidia_settings_power_limit=60, nvidia_settings_ecc="on")
    assert differing_files(node, nvidia_settings_power_limit=60) == []
    assert differing_files(node, nvidia_settings_power_limit=65, nvidia_settings_ecc="") == [
        Difference("change nvidia_settings_ecc", "on", "the default"),
        Difference("change nvidia_settings_power_limit", "60", "65"),
    ]


def test_no_address_and_no_content_of_a_file_is_quoted():
    told = json.dumps({"variables": {"a_url": "mirror/sesame", "b": "https://mirror/sesame"}})
    changes = [
        WriteFile(record_path("r"), told),
        WriteFile("/etc/gpunode/x", "sesame"),
        WriteFile("/etc/gpunode/y", ""),
    ]
    found = list(difference.of_files(changes, {"/etc/gpunode/x": "644 0"}, {"r": {"a_url": "open-sesame"}}, BASE))
    assert [each.has for each in found] == ["", "the default", "another content or mode", "no such file"]
    cause = "Cannot use https://me:sesame@proxy:3128 for https://mirror/sesame/deb?sesame \x1b[2J\nat all."
    result = as_result("differs", found, cause)
    assert "sesame" not in json.dumps(result) and result["cause"].isprintable() and "mirror" in result["cause"]


def test_waivers_differ_by_their_ids(image):
    node = Node(image)
    node.run(["waivers"], gpunode_waivers=[{"id": "health.xid", "reason": "Ticket 7"}])
    stored = json.loads(image.read(layout.WAIVERS))
    state = facts.restore({**facts.as_facts(BASE), "waivers": {"entries": stored["waivers"]}})
    other = WriteFile(layout.WAIVERS, json.dumps({"waivers": [{"id": "mig.off"}]}))
    found = difference.of_files([other, RemoveFile(layout.WAIVERS)], {}, {}, state)
    assert [(each.has, each.declared) for each in found] == [("health.xid", "mig.off"), ("health.xid", "none")]


def test_only_a_certain_change_is_drift_and_a_reload_only_where_nothing_explains_it():
    reload, start = Action("reload", "systemd"), Action("start", "a.service")
    others = [Action("install", "DCGM", "latest", certain=False), Action("reboot due", "the node", "ECC")]
    assert difference.of_actions(others, beside_others=False) == []
    assert difference.of_actions([reload, start, *others], beside_others=False) == [Difference("start a.service")]
    assert difference.of_actions([reload], beside_others=True) == []
    assert difference.of_actions([reload], beside_others=False) == [Difference("reload systemd")]


def with_limits(*settings):
    state = fleets.tuned(*settings)
    tuned = (replace(gpu, tuning=Tuning(gpu.tuning.power_limit, power_default=700.0)) for gpu in state.smi.gpus)
    return changed(state, smi={"gpus": tuple(replace(gpu, compute_mode="Default") for gpu in tuned)})


def test_what_people_set_is_undeclared_only_on_the_gpus_that_nothing_names():
    assert undeclared.by_hand(with_limits([700.0]), SILENT) == []
    state = with_limits([700.0, "3g.40gb", "3g.40gb"], [500.0], [500.0], [700.0])
    assert undeclared.by_hand(state, SILENT) == ["GPU 0: MIG 2 x 3g.40gb", "GPUs 1-2: power limit 500 W"]
    layout, rules = [{"gpus": ["0"], "enabled": False}], [{"gpus": ["1"], "power_limit": "400"}]
    rest = ["GPU 2: power limit 500 W"]
    assert undeclared.by_hand(state, {"mig": {"layout": layout}, "settings": {"rules": rules}}) == rest
    stored = {"mig": {"layout": layout}, "settings": {"per_gpu": rules}}
    earlier = replace(state, parts={name: StoredConfig(json.dumps(config)) for name, config in stored.items()})
    assert undeclared.by_hand(earlier, SILENT) == rest
    assert "MIG" not in str(undeclared.by_hand(replace(state, mig_managers=("the GPU Operator",)), SILENT))


@pytest.mark.parametrize(
    ("unit", "said"),
    [
        ("gpunode-mps.service", []),
        ("cri-containerd-0123456789ab.scope", []),
        ("slurmd.service", []),
        ("session-7.scope", ["an MPS daemon"]),
        ("", ["an MPS daemon"]),
        ("my-mps.service", ["an MPS daemon of my-mps.service"]),
    ],
)
def test_only_an_mps_daemon_for_the_whole_node_is_undeclared(unit, said):
    assert undeclared.foreign_mps(changed(BASE, mps={"daemons": (Holder(7, "nvidia-cuda-mps", unit),)})) == said


class AllDue(dict):
    """A plan in which every task has work."""

    def __missing__(self, key):
        return AllDue()

    def __bool__(self):
        return True

    def get(self, key, default=None):
        return self[key]


def test_every_module_of_a_roles_phases_is_tried_with_the_arguments_that_its_tasks_give():
    given = defaultdict(set)
    for role, phase in ((each.role, phase) for each in provisioned() for phase in PHASES if phase != "preflight"):
        file = CHECKOUT / f"roles/{role}/tasks/{phase}.yml"
        for task in yaml.safe_load(file.read_text()) if file.exists() and role != "gpunode_common" else ():
            for module in (key for key in task if key.startswith("gpunode.core.")):
                given[module.rpartition(".")[2]].update(task[module])
    gres = AllDue(config=dict.fromkeys(("path", "type", "cores", "mps", "on_conflict")))
    run = AllDue(plans=AllDue(toolkit=AllDue(engines=["docker"]), gres=gres))
    of_gpus = dict(trials.of_gpus(run)).values()
    tried = dict((*trials.of_packages(run), *trials.of_configs(run, AllDue(), True), *of_gpus))
    assert given.keys() - tried.keys() == {"node_files", "node_record", "node_driver"}
    lacking = {name: given[name] - arguments.keys() - {"proxy_environment"} for name, arguments in tried.items()}
    assert {name: each for name, each in lacking.items() if each} == NOT_GIVEN


def built(size, **compared):
    healthy = fleets.result(fleets.H100)
    return report.build(dict.fromkeys((f"n{at}" for at in range(size)), healthy), fleets.CREATED, compared)


def drifting(*differences, cause=""):
    return {"drift": as_result("differs", differences, cause)}


def test_nodes_share_a_difference_and_their_health_stays():
    file, limit = Difference("write /etc/x"), Difference("change limit", "1", "2")
    found = built(
        7,
        **dict.fromkeys(("n0", "n1", "n2"), drifting(file)),
        n3=drifting(limit, file, Difference("undeclared: MIG", way_out="adopt"), cause="No answer."),
        n4={"drift": as_result("none")},
        n5={"unreachable": True, "msg": "Connection closed"},
        n6={"skipped": True},
    )
    assert (found["status"], found["counts"]["pass"], json.loads(json.dumps(found))) == ("pass", 7, found)
    assert found["drift"]["counts"] == {"differs": 4, "unknown": 1, "not_provisioned": 0, "none": 1}
    lines = [line.strip() for line in text.lines(found)]
    assert [line for line in lines[lines.index("DRIFT on 4 hosts: n[0-3]") + 1 :] if not line.startswith("Fix")] == [
        "write /etc/x",
        "DRIFT on 1 host: n3",
        "change limit: has 1; declared 2",
        "DRIFT on 1 host: n3",
        "undeclared: MIG",
        "DRIFT UNKNOWN on 1 host: n3",
        "No answer.",
        "DRIFT UNKNOWN on 1 host: n5",
        "Connection closed",
        "NO DRIFT on 1 host",
    ]


def test_a_fleet_that_was_never_provisioned_gets_one_line_and_one_not_compared_gets_none():
    plain = built(1000)
    assert plain["drift"] is None and "drift" not in page.render(plain).partition("<body>")[2].lower()
    new = built(1000, **{f"n{at}": {"drift": as_result("not_provisioned")} for at in range(1000)})
    (line,) = set(text.lines(new)) - set(text.lines(plain))
    assert line.startswith("NOT PROVISIONED") and line.endswith("n[0-999]")


def test_the_terminal_stays_short_when_every_node_differs_in_its_own_way_and_the_page_has_all():
    own = {
        f"n{at}": drifting(*(Difference(f"write /{at}/{n}") for n in range(20)), cause=f"{at}") for at in range(1000)
    }
    found = built(1000, **own)
    assert len(text.lines(found)) < 110
    assert "write /999/19" in page.render(found)
