"""Every fault on every subject. Each test ends by comparing its node with an undisturbed one."""

import pytest

from tests.lab import faults
from tests.lab.fault_subjects import APT, LOCKED, MISHAPS, SUBJECTS

# A node is killed at every 16th step, so that each run has repaired the last one before it dies itself.
STRIDE = 16
every_subject = pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)


def kill_at_each(subject, steps, **options):
    """A run that repairs may take another way. The steps that it leaves out get another node."""
    while steps:
        with faults.fresh(subject) as node:
            killed = faults.kill_runs(node, steps, **options)
        assert killed, f"an undisturbed run had these steps, and this one had not: {steps}"
        steps = [each for each in steps if each not in killed]


@every_subject
def test_modules_killed_at_each_step_and_started_again(subject):
    steps = faults.undisturbed(subject).steps
    with faults.fresh(subject) as node:
        assert len(faults.kill_modules(node, steps)) > len(steps) / 2


@pytest.mark.parametrize("first", range(STRIDE))
@every_subject
def test_runs_killed_at_each_step(subject, first):
    steps = faults.undisturbed(subject).steps[first::STRIDE]
    if not steps:
        pytest.skip("the subject has fewer steps")
    kill_at_each(subject, steps)


@every_subject
def test_a_command_that_outlives_its_run(subject):
    inside = [each for each in faults.undisturbed(subject).steps if ": inside, " in each]
    kill_at_each(subject, list(dict.fromkeys((inside[0], inside[-1]))), orphans=True)


@pytest.mark.parametrize("subject", MISHAPS, ids=lambda subject: subject.name)
def test_mishaps(subject):
    with faults.fresh(subject) as node:
        faults.suffer(node, MISHAPS[subject])
        faults.kill_runs(node, [])


def test_a_locked_dpkg():
    with faults.fresh(APT) as node:
        faults.suffer(node, [LOCKED])
        faults.undisturbed(APT).require_same(node)


@every_subject
def test_two_runs_at_once(subject):
    with faults.fresh(subject) as node:
        faults.run_twice_at_once(node)
