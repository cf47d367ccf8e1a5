"""Scripts as large as the probes read, in shapes that a careless parser takes minutes for."""

import pytest

from plugins.module_utils.system.kernels.probe import bootloader
from plugins.module_utils.system.systemd.probe import shell
from plugins.module_utils.system.systemd.probe.commands import MAX_SCRIPT_SIZE


@pytest.mark.parametrize(
    "before",
    ["cat <<EOF" + "\n" * MAX_SCRIPT_SIZE + "text\nEOF\n", "a=1 " * (MAX_SCRIPT_SIZE // 4)],
    ids=["empty lines in a here-document", "assignments"],
)
def test_the_command_at_the_end_of_a_long_script_is_found(before):
    assert shell.unwrap(shell.statements(f"{before}sudo nvidia-smi -L")[-1]) == ["nvidia-smi", "-L"]


def test_grubs_default_is_found_after_many_empty_lines():
    config = "\n" * MAX_SCRIPT_SIZE + f'x\n  set default="1>2"{" " * MAX_SCRIPT_SIZE}\r\n'
    assert bootloader.grub_choice(config, {}) == "1>2"
