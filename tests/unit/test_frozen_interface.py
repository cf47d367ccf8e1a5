"""Every name that a release documented is still there, and takes what it took."""

import functools
import re
import subprocess

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from packer import bake
from plugins.module_utils.catalog import kept
from plugins.module_utils.checks.compat import findings as compat
from plugins.module_utils.cli import main as cli
from tests import frozen, reference, specs
from tests.unit.builders import CHECKOUT, Tree

SAMPLES = {"str": "a", "path": "/a", "int": 1, "bool": True, "list": [], "dict": {}, "raw": "a"}


@pytest.fixture(scope="module", params=frozen.every("interface.yml"), ids=frozen.title)
def promised(request):
    return yaml.safe_load(request.param.read_text())


@functools.lru_cache(maxsize=None)
def words_in(*patterns):
    paths = (path for pattern in patterns for path in CHECKOUT.glob(pattern))
    return {word for path in paths for word in re.findall(r"\w+", path.read_text())}


def read_by_roles():
    named = words_in(
        "roles/*/tasks/*", "roles/*/vars/*", "roles/*/templates/*", "playbooks/**/*.yml", "plugins/**/*.py"
    )
    return named.union(*kept.RECORDED.values(), *kept.STORED.values())


def broken(old, new):
    """The options that are gone, have another type, refuse a value that they took, or have become required."""
    found = [f"{name} is gone" for name in old if name not in new]
    for name in old.keys() & new.keys():
        was, now = old[name], new[name]
        if now["type"] not in (was["type"], "raw") or now.get("elements") not in (was.get("elements"), None, "raw"):
            found.append(f"{name} has another type")
        for value in was.get("choices") or [was.get("default", SAMPLES[was["type"]])]:
            found += ArgumentSpecValidator({name: now}).validate({name: value}).error_messages
    required = (name for name, option in new.items() if option.get("required"))
    return found + [f"{name} is required" for name in required if not old.get(name, {}).get("required")]


def test_roles_take_their_variables(promised):
    for role, variables in promised["roles"].items():
        assert broken(variables, specs.roles()[role]["options"]) == [], role


def test_each_variable_is_still_read(promised):
    names = {name for variables in promised["roles"].values() for name in variables}
    unread = names.union(promised["migrated_variables"]) - read_by_roles()
    assert unread == set()


def test_playbooks_read_their_variables(promised):
    for playbook, variables in promised["playbooks"].items():
        assert set(variables) <= words_in(f"playbooks/{playbook}.yml"), playbook


def test_modules_take_their_options_and_return_their_values(promised):
    for name, was in promised["modules"].items():
        now = specs.public_modules()[name]
        assert broken(was["options"], now["doc"]["options"]) == [], name
        assert frozen.lost(was["returns"], {key: each["type"] for key, each in now["return"].items()}) == [], name


def test_findings_keep_their_ids(promised):
    assert set(promised["findings"]) - {fault.id for fault in reference.faults()} == set()
    assert set(promised["cuda_compat_findings"]) - set(compat.IDS) == set()


def test_the_command_takes_its_flags(promised, capsys):
    for line in promised["command_lines"]:
        command, *arguments = line.split()
        assert callable(cli._parsed([command, *arguments]).run)
        # argparse would also take a flag for the start of a longer one.
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
        listed = re.findall(r"-[\w-]+", capsys.readouterr().out)
        assert {each for each in arguments if each.startswith("-")} <= set(listed), line


@pytest.mark.parametrize(
    ("line", "has_gpus", "status"),
    [
        ("wait --timeout 0", True, 0),
        ("wait --timeout 0", False, 2),
        ("doctor", False, 3),
        ("kubernetes runtime-class", True, 0),
        ("kubernetes values", False, 3),
        ("cuda-compat --rootfs /nowhere --driver-version 580.126.09", False, 3),
        ("slurm-health --node gpu1 --scontrol /nowhere/scontrol", True, 3),
    ],
)
def test_the_command_keeps_its_exit_statuses(node, tmp_path, monkeypatch, line, has_gpus, status):
    """Those of the doctor's verdicts are tested with the frozen bundles."""
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(cli, "Host", lambda *_: node if has_gpus else Tree(tmp_path / "empty"))
    assert cli.main(line.split()) == status


def test_the_bootstrap_keeps_its_options_and_exit_statuses(promised):
    arguments, statuses = promised["bootstrap"]["arguments"], promised["bootstrap"]["statuses"]
    functions = (CHECKOUT / "scripts/bootstrap.sh").read_text().rpartition('main "$@"')[0]
    shown = "$collection $sha256 ${variables[*]} $may_reboot $timeout $gpu_optional $bake"
    script = f'{functions}\nparse "$@"; echo {shown}; echo {" ".join(f"${name.upper()}" for name in statuses)}'
    said = subprocess.check_output(["bash", "-c", script, "-", *arguments.split()], text=True, timeout=60).splitlines()
    assert said == ["c.tar.gz ab @/etc/passwd a=1 true 9 true true", " ".join(map(str, statuses.values()))]


def test_packer_keeps_its_variables_options_and_exit_statuses(promised):
    was = promised["packer"]
    templates = "".join(path.read_text() for path in CHECKOUT.glob("packer/*.hcl"))
    assert frozen.lost(was["variables"], dict(re.findall(r'variable "(\w+)" {\s+type += (\S+)', templates))) == []
    assert set(was["variables"]) <= set(re.findall(r"\bvar\.(\w+)", templates))
    assert bake.parse([*was["arguments"].split(), "-on-error=ask"])[1] == ["-on-error=ask"]
    assert {name: getattr(bake, name.upper()) for name in was["statuses"]} == was["statuses"]
