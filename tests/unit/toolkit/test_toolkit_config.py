"""The toolkit's config.toml, as nvidia-ctk reads it."""

import pytest

from plugins.module_utils.concerns.toolkit.catalog import CONFIG
from plugins.module_utils.concerns.toolkit.checks.consumers import broken_config, config_paths
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import live_node, plantings

ROOT = '"/run/nvidia/driver"'


def checked(tmp_path, text, printed):
    node = live_node.build(tmp_path)
    plantings.config(text)(node)
    node.put("/opt/nv tools/nvidia-ctk")
    if printed:
        node.answer("nvidia-ctk config", printed)
    return config_paths(full_probe.read_state(node))


@pytest.mark.parametrize("printed", ['[nvidia-ctk]\npath = "/opt/nv tools/nvidia-ctk"\n', None])
@pytest.mark.parametrize("written", ['"/opt/nv tools/nvidia-ctk"', "'/opt/nv tools/nvidia-ctk' # ours\r"])
def test_a_path_may_hold_a_space(tmp_path, written, printed):
    assert checked(tmp_path, f"[nvidia-ctk]\npath = {written}\n", printed).status == "pass"


@pytest.mark.parametrize("prefix", ["", "#"], ids=["from 1.20", "before 1.20"])
@pytest.mark.parametrize(
    "line",
    [
        f"nvidia-container-cli.root = {ROOT}",
        f"\"nvidia-container-cli\" . 'root'={ROOT}",
        f"nvidia-container-cli = {{ load-kmods = true, root = {ROOT} }}",
    ],
)
def test_a_root_is_found_however_it_is_written(tmp_path, line, prefix):
    found = checked(tmp_path, f"#root = {ROOT}\n{line}\n", f"[nvidia-container-cli]\n{prefix}root = {ROOT}\n")
    assert found.status == "fail"
    assert "root=/run/nvidia/driver;" in found.evidence[0]
    # Commenting out an inline table would take its other settings along.
    assert ("sed -i '2s/^/#/'" in found.fix) == ("{" not in line)


def test_the_example_that_is_printed_for_an_unset_key_is_no_setting(tmp_path):
    text = f"[nvidia-container-cli]\n#root = {ROOT}\n"
    assert checked(tmp_path, text, text).status == "pass"


def test_the_value_is_the_one_that_nvidia_ctk_reads(tmp_path):
    text = '[nvidia-ctk]\npath = "/opt/nv\\U00000020tools/nvidia-ctk"\n'
    assert checked(tmp_path, text, '[nvidia-ctk]\npath = "/opt/nv tools/nvidia-ctk"\n').status == "pass"


def test_a_dotted_key_is_found_where_there_is_nobody_to_ask(tmp_path):
    assert checked(tmp_path, f"nvidia-container-cli.root = {ROOT}\n", None).status == "fail"


def test_a_value_of_several_lines_gets_no_command_for_a_fix(tmp_path):
    found = checked(tmp_path, '[nvidia-ctk]\npath = """\n/lost"""\n', '[nvidia-ctk]\npath = "/lost"\n')
    assert (found.status, found.fix) == ("fail", f"Take path out of {CONFIG}.")


# nvidia-ctk prints each of these without complaint. The verdicts are those of nvidia-container-runtime 1.20.0.
@pytest.mark.parametrize(
    ("lines", "version", "named"),
    [
        ('ldconfig = "/sbin/ldconfig"', "1.20.0", "line 2: nvidia-container-cli.ldconfig must start with @"),
        ('ldconfig = ""', "1.17.3", "must start with @"),
        ('ldconfig = "/sbin/ldconfig"', "1.17.2", ""),
        ('ldconfig = "/sbin/ldconfig"\n[features]\nallow-ldconfig-from-container = true', "1.20.0", ""),
        ("ldconfig = '@/sbin/ldconfig' # the host's", "1.20.0", ""),
        ('no-cgroups = "true"', "1.20.0", "no-cgroups must be true or false"),
        ("no-cgroups = 1", "1.20.0", "no-cgroups must be true or false"),
        ("user = 0", "1.20.0", "user must be text in quotes"),
        (
            '[nvidia-container-runtime]\nruntimes = "runc"',
            "1.20.0",
            "line 3: nvidia-container-runtime.runtimes must be a",
        ),
        ('[nvidia-ctk]\nno-cgroups = "x"', "1.20.0", ""),
        ('load-kmods = true\r\nenvironment = [\r\n  "A=b",\r\n]\r', "1.20.0", ""),
    ],
)
def test_a_file_that_only_the_runtime_rejects_is_broken(tmp_path, lines, version, named):
    node, text = live_node.build(tmp_path), f"[nvidia-container-cli]\n{lines}\n"
    plantings.config(text, version)(node)
    node.answer("nvidia-ctk config", text)
    found = broken_config(full_probe.read_state(node))
    assert found.status == ("fail" if named else "pass")
    assert named in " ".join(found.evidence)
