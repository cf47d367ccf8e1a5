"""A rollout is refused where other runs would take the rest of the fleet at the same time."""

import pytest

from plugins.plugin_utils.rollout import shards

# As awx_meta_vars in AWX's awx/main/models gives them.
JOB = {"awx_job_id": 8, "awx_job_template_name": "Upgrade"}
IN_WORKFLOW = {**JOB, "awx_workflow_job_id": 7, "awx_workflow_job_name": "Monthly"}


@pytest.mark.parametrize(
    ("variables", "refusal"),
    [
        ({}, ""),
        (JOB, ""),
        (IN_WORKFLOW, ""),
        ({**IN_WORKFLOW, "awx_workflow_job_name": "Upgrade"}, shards.SLICED),
        ({"ansible_limit": "localhost"}, ""),
        ({"ansible_limit": "localhost,gpu1,gpu2"}, ""),
        ({"ansible_limit": "localhost,gpu2,gpu10,127.0.0.1"}, ""),
        ({"ansible_limit": "localhost,gpu1.example.org,gpu1,127.0.0.1"}, shards.PULLED),
    ],
)
def test_only_a_slice_and_a_pull_are_refused(variables, refusal, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "gpu1")
    assert shards.refusal(variables) == refusal
