"""What scripts/bootstrap.sh hands to Ansible for `-e`. tests/integration/test_bootstrap.py runs the whole script."""

import subprocess

import pytest
import yaml

from tests.unit.builders import CHECKOUT

FUNCTIONS = (CHECKOUT / "scripts/bootstrap.sh").read_text().rpartition('main "$@"')[0]


@pytest.mark.parametrize("value", ["", "580", "it's {{ a }} #b", 'C:\\new "x" & y', "one \n\n---\ntwo\r\n", "é\tb"])
def test_a_value_arrives_as_it_was_typed(tmp_path, value):
    script = f'{FUNCTIONS}\nhome=$1; parse "${{@:2}}"; save_variables'
    subprocess.run(["bash", "-c", script, "-", tmp_path, "-e", f"name={value}"], check=True, timeout=60)
    ((name, saved),) = yaml.compose((tmp_path / "variables/100.yml").read_text()).value
    assert (name.value, saved.tag, saved.value) == ("name", "!unsafe", value)
