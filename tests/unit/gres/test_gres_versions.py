"""slurmd dies of a key that it does not know (Slurm 19.05.5, 20.02.0 and 20.11.0, src/common/gres.c)."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.gres import rules
from plugins.module_utils.concerns.gres.config import GresConfig

PATH = "/etc/slurm/gres.conf"


# print_slurm_version in src/common/proc_args.c. Debian's and Ubuntu's package is called slurm-wlm.
@pytest.mark.parametrize("said", ["slurm 19.05.5\n", "slurm-wlm 19.05.5\n", "slurm 17.11.2\n"])
@pytest.mark.parametrize("how", [{}, {"check_mode": True}, {"detect": False}], ids=str)
def test_a_slurm_without_flags_is_refused_before_the_file_is_written(node, said, how):
    node.answer("slurmd -V", said)
    with pytest.raises(NodeError, match=r"Flags=.*20\.02"):
        gres.write(node, GresConfig(), **how)
    assert not node.exists(PATH)


@pytest.mark.parametrize("said", ["slurm 20.02.0\n", "slurm-wlm 24.11.5\n", Result(127)])
def test_a_later_one_or_none_yet_gets_the_file(node, said):
    node.answer("slurmd -V", said)
    assert gres.write(node, GresConfig()).after == node.read(PATH)


def test_mig_devices_need_a_later_one_still():
    line = "Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21 Flags=nvidia_gpu_env"
    rules.require_known_keys("20.11", line)
    with pytest.raises(NodeError, match=r"MultipleFiles=.*20\.11"):
        rules.require_known_keys("20.02", line)
