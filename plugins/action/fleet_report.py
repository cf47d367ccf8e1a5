"""Gathers what the doctor found on each host of the play, and writes the report on the controller."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.fleet import page, report, text

OPTIONS = {
    "registered": {"type": "str", "required": True},
    "compared": {"type": "str", "required": True},
    "directory": {"type": "path", "required": True},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        __, given = self.validate_argument_spec(OPTIONS)
        # By name and raw: they hold no template, and Ansible's search for one takes ten times as long as the report.
        results, compared = {}, {}
        for name in task_vars["ansible_play_hosts_all"]:
            own = task_vars["hostvars"].raw_get(name)
            results[name], compared[name] = own.get(given["registered"], {}), own.get(given["compared"], {})
        built = report.build(results, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), compared)
        answer: dict[str, Any] = {"changed": False, "summary": text.lines(built)}
        directory = Path(given["directory"]).absolute()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            (directory / "doctor.json").write_text(json.dumps(built) + "\n", "utf-8")
            (directory / "doctor.html").write_text(page.render(built), "utf-8", "replace")
        except OSError as error:
            message = f"Cannot write the report to {directory}: {error.strerror}. Set gpunode_doctor_report_dir."
            return {**answer, "failed": True, "msg": message}
        answer["summary"].append(f"Report: {directory}/doctor.html and doctor.json")
        return answer
