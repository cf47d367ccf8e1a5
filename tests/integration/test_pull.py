"""`ansible-pull` on a node, with the very commands of docs/guides/large-fleets.md."""

import re

from tests.lab import cloud, images, nodes, verify
from tests.unit.builders import CHECKOUT

GUIDE = (CHECKOUT / "docs/guides/large-fleets.md").read_text().partition("\n## ansible-pull\n")[2]
IN_THE_REPOSITORY, ON_THE_NODE = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
PACKAGES = "git python3-venv"
SCRIPT = f"""
export PIP_COMPILE=false PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/wheels LC_ALL=C.UTF-8
apt-get update -qq && apt-get install -qq --no-install-recommends {PACKAGES}
{ON_THE_NODE.replace("https://git.example/gpus.git", "file:///opt/gpus")}
git config --global user.name lab && git config --global user.email lab@example.org
git init -q /opt/gpus && cd /opt/gpus
PATH=/opt/ansible/bin:$PATH
{IN_THE_REPOSITORY}
"""


def pull(node, commit="true"):
    """Whether the unit succeeded, and its output."""
    node.run_expect([0], f"cd /opt/gpus && {commit} && git add . && git commit --allow-empty -m next")
    started = node.run("journalctl -n0 --cursor-file=/run/seen; systemctl start gpu-pull")
    said = node.check_output("journalctl --sync; journalctl -u gpu-pull -o cat --cursor-file=/run/seen")
    return started.rc == 0, " ".join(said.split())


def test_a_node_provisions_itself_from_a_repository(boot):
    images.extend_pool(PACKAGES)
    node = boot("gpu0007", "nouveau-in-use")
    cloud.copy("gpu0007", cloud.tarball(), f"/opt/{cloud.tarball().name}")
    cloud.copy("gpu0007", cloud.wheels(), "/opt/wheels")
    cloud.put("gpu0007", "/opt/setup.sh", SCRIPT)
    node.run_expect([0], "sh -e /opt/setup.sh")

    succeeded, said = pull(node)
    assert succeeded and "A reboot is due: nouveau" in said, said
    assert "--timeout 600" in node.check_output("systemctl cat gpunode-ready.service")
    succeeded, said = pull(node, "echo 'gpunode_reboot: true' >>group_vars/gpus.yml")
    assert not succeeded and "would reboot the control node" in said, said

    nodes.reboot("gpu0007")
    assert node.service("gpu-pull.timer").is_running
    node.run_expect([0], "systemctl stop gpu-pull.timer")
    succeeded, said = pull(node)
    assert succeeded and re.search(r"gpu0007 : ok=\d+ changed=0 ", said), said
    assert verify.findings(node) == (0, {})
    assert node.run("grep -rl /opt/ansible /etc/gpunode /usr/local/*bin /etc/systemd/system/gpunode*").stdout == ""

    succeeded, said = pull(node, "sed -i s/provision/upgrade/ local.yml")
    assert not succeeded and "not under ansible-pull" in said, said
    succeeded, said = pull(node, "sed -i s/upgrade/provision/ local.yml && sed -i s/0001/0008/ hosts")
    assert not succeeded and "no hosts to target" in said, said
