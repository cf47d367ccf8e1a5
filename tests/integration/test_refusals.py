"""Bad input stops the run before any change, with the cause and the way out."""

import pytest

from tests.lab import controller, nodes, verify

BAD_VARIABLES = [
    ({"gpunode_mode": "bake"}, "one of: live, image"),
    ({"gpunode_driver_root": "/opt/nothing"}, "to have it found"),
    ({"gpunode_target_gpus": ["V100"]}, "V100 (10de:1db1) needs the proprietary kernel modules"),
    ({"nvidia_driver_source": "distro"}, "Keep it with nvidia_driver_source: existing"),
    ({"nvidia_modules_options": {"NVreg_X": "1\ninstall nvidia /bin/false"}}, "nvidia_modules_options.NVreg_X"),
    ({"nvidia_persistenced_on_conflict": "ignore"}, "one of: adopt, replace, fail"),
    ({"nvidia_container_toolkit_default_runtime": "perhaps"}, "not a valid boolean"),
    ({"nvidia_container_toolkit_source": "existing"}, "nvidia-container-runtime is not installed"),
]
BAD_NODES = [
    (
        "printf '{\\n  \"debug\": true,\\n  // why\\n}' >/etc/docker/daemon.json",
        "line 3, column 3: JSON allows no comments",
    ),
    ("printf 'ID=gentoo\\nPRETTY_NAME=Gentoo\\n' >/usr/lib/os-release", "Gentoo is not supported. Use one of: debian"),
    ("mv /run/systemd/system /run/systemd/hidden", "systemd is not running here"),
    ("mkdir /lib/modules/9.0.0 && touch /boot/vmlinuz-9.0.0", "has no module for 9.0.0, the kernel that will boot"),
]


@pytest.fixture(scope="module")
def shared_node():
    nodes.start("shared", shapes=["dlami"])
    yield verify.connect("shared")
    nodes.remove("shared")


def assert_refused(name, cause, variables=None):
    before = verify.snapshot(verify.connect(name))
    done = controller.provision([name], variables=variables)
    assert done.rc == 2
    assert cause in done.text
    assert "Traceback" not in done.output
    assert verify.snapshot(verify.connect(name)) == before


@pytest.mark.parametrize(("variables", "cause"), BAD_VARIABLES)
def test_bad_variable(shared_node, variables, cause):
    assert_refused("shared", cause, variables)


@pytest.mark.parametrize(("damage", "cause"), BAD_NODES)
def test_bad_node(boot, damage, cause):
    boot("n", "tuned-docker", docker=True).run_expect([0], damage)
    assert_refused("n", cause)


def test_a_gpu_that_debians_driver_cannot_run(boot):
    boot("n", image="debian", profile="8xb200")
    assert_refused("n", "B200 (10de:2901) needs driver branch 570 or later", {"nvidia_driver_source": "distro"})


def test_a_node_with_no_gpu_is_skipped_with_a_message_whatever_its_system(boot):
    node = boot("n", profile="none")
    node.run_expect([0], "echo ID=gentoo >/usr/lib/os-release")
    for done in (controller.provision(["n"]), controller.role(["n"], "nvidia_modules")):
        assert (done.rc, done.changed) == (0, 0)
        assert "Skipped: no NVIDIA GPU" in done.text
