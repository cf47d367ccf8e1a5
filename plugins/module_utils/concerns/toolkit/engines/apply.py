"""Has an engine check its new files, puts them in place and restarts it. If it then fails, the old ones come back."""

from __future__ import annotations

import json
import re
import uuid
from dataclasses import dataclass, replace
from typing import Sequence

from ....base import records
from ....base.errors import NodeError
from ....base.host import Host
from ....system.steps.apply.files import back_up, replace_file
from ....system.systemd.probe import systemd
from ....system.systemd.probe.unit_files import Units
from .. import catalog
from ..catalog import CONTAINERD, DOCKER, KINDS, RANCHER
from ..state import Docker, Engine
from . import daemon_json, rules
from .change import Job, decoded, encoded, may_restart
from .probe import diagnosis, engines, reading, workload
from .probe.launch import launch_of
from .secrets import secrets_in, without_secrets

SCRATCH = "/run/gpunode/trial"
# No dockerd starts with this below zero, and it is looked at after the file and its conflicts with the options.
STOPPER, STOPPED = "max-concurrent-uploads", "invalid max concurrent uploads: -1"
RESTART_TIMEOUT = 900
OVERTAKEN = "Something else changed"
CRI_WAS_DOWN = b"CRI was down before.\n"


def _old_docker_complaint(host: Host, argv: Sequence[str], candidate: str) -> str:
    """The complaint of a dockerd that lacks --validate. It gets one bad option, and must find nothing else wrong."""
    config, copy = daemon_json.parse(candidate, host.read_bytes(candidate) or b""), f"{SCRATCH}/daemon.json"
    host.write(copy, daemon_json.dump({key: each for key, each in config.items() if key != STOPPER}), 0o600)
    try:
        result = host.run([*argv, "--config-file", copy, f"--{STOPPER}=-1"])
    finally:
        host.remove(copy)
    return "" if STOPPED in result.err else result.complaint.replace(copy, candidate)


def _docker_complaint(host: Host, engine: Engine, candidate: str) -> str:
    """dockerd's complaint. It gets the unit's own options, since one that is also in the file stops it."""
    options = engines.command_line(host, Units(host), engine.unit, DOCKER)[1:]
    result = host.run([engine.program, "--validate", *options, "--config-file", candidate])
    if "unknown flag: --validate" in result.err:
        return _old_docker_complaint(host, [engine.program, *options], candidate)
    return "" if result.ok else result.complaint


def _objection(host: Host, engine: Engine, present: bool, main: str) -> str:
    """Why the files cannot be used. `main` is the file that the first one is a copy of."""
    printed = ""
    if engine.name == DOCKER:
        complaint = _docker_complaint(host, engine, engine.config_file)
    else:
        result = engines.print_settings(host, engine)
        printed, complaint = result.out, "" if result.ok else result.complaint
        if present and result.ok and not engines.with_settings(engine, printed).runtime_configured:
            complaint = "the nvidia runtime is not among the settings that it would use"
    if complaint:
        return f"{KINDS[engine.name].program} rejects {main}, so it was left as it is: {complaint}"
    if not present:
        return ""
    # The engine's own check passes some files with which it would not start, or not run a GPU container.
    faults = diagnosis.of_candidate(host, engine, launch_of(host, Units(host), engine.unit, engine.name), printed)
    return f"{main} was left as it is. {rules.refusal(engine, faults)}" if faults else ""


def validate(host: Host, engine: Engine, trial: Sequence[bytes], present: bool) -> None:
    """Refuse new files that the engine would not work with. Without any, the files in place are checked."""
    if not engine.program or engine.name in RANCHER:
        return
    main = f"{SCRATCH}/{uuid.uuid4().hex}"
    paths = [main, *(f"{SCRATCH}/d/{index:03}.toml" for index in range(1, len(trial)))]
    host.remove_tree(SCRATCH)  # a killed run's copies
    try:
        for path, data in zip(paths, trial):
            host.write(path, data, 0o600)
        tried = replace(engine, config_file=main, drop_ins=f"{SCRATCH}/d") if trial else engine
        objection = _objection(host, tried, present, engine.config_file).replace(main, engine.config_file)
    finally:
        for path in paths:
            host.remove(path)
    if objection:
        texts = [*engines.files_of(host, engine), *(each.decode(errors="replace") for each in trial)]
        raise NodeError(without_secrets(re.sub(rf"{SCRATCH}/d/\S+?\.toml", "a drop-in", objection), texts))


def cri_is_down(host: Host, engine: Engine) -> bool:
    """Whether containerd runs without its CRI plugin, which `config dump` does not check."""
    if engine.name != CONTAINERD:
        return False
    return bool(engines.cri_error(host, engines.with_settings(engine, engines.print_settings(host, engine).out)))


def lacks_runtime(host: Host, engine: Engine) -> bool:
    """Whether k3s or RKE2 started without the runtime. They have no check, so the file that they wrote tells."""
    now = engines.one(host, Units(host), engine.name, Docker()) if engine.name in RANCHER else Engine(engine.name)
    return now.inspected and not now.runtime_configured


@dataclass(frozen=True)
class Outcome:
    backup_file: str = ""
    restarted: bool = False
    restart_due: bool = False
    work: tuple[str, ...] = ()  # what the restart interrupts, or was put off for


def flag_restart(host: Host, engine: Engine) -> None:
    host.write(catalog.RESTART_DUE.format(name=engine.name), systemd.invocation(host, engine.unit).encode())


def forecast(host: Host, engine: Engine, job: Job) -> Outcome:
    """What becomes of the running engine, as things stand at this moment."""
    if not engine.running or not (job.change.files or job.behind):
        return Outcome()
    work: list[str] = []
    if job.restart != "never":
        now, docker = reading.engine_now(host, engine.name)
        work = workload.probe(host, now, docker)
    restart = may_restart(job.restart, work)
    return Outcome(restarted=restart, restart_due=not restart, work=tuple(work))


class Writer:
    def __init__(self, host: Host, engine: Engine, job: Job) -> None:
        self._host, self._engine, self._job = host, engine, job
        self._record, self._way_back, self._restarting = (
            each.format(name=engine.name) for each in (catalog.ENGINE_RECORD, catalog.WAY_BACK, catalog.RESTARTING)
        )

    def _remembered(self) -> tuple[str, dict[str, bytes | None]]:
        """A run of the engine, and the files that it read."""
        with records.opened(self._host, self._way_back, "Delete it and run again.") as saved:
            return saved.get("invocation", ""), decoded(saved.get("files", {}))

    def _remember(self, paths: list[str]) -> dict[str, bytes | None]:
        """Save the files as the running engine read them, since a restart may come several runs later."""
        host, (remembered_run, remembered) = self._host, self._remembered()
        run, files = systemd.invocation(host, self._engine.unit), {path: reading.read(host, path) for path in paths}
        files.update(remembered if remembered_run == run else {})
        saved = {"schema": catalog.RECORD_SCHEMA, "invocation": run, "files": encoded(files)}
        host.write(self._way_back, json.dumps(saved).encode(), 0o600)
        return files

    def _put(self, files: dict[str, bytes | None]) -> str:
        """Write the files, and return the first backup."""
        backups = []
        for path, data in files.items():
            if path != self._record:
                backups.append(back_up(self._host, path, beside=path == self._engine.config_file))
            private = path == self._record or secrets_in((data or b"").decode(errors="replace"))
            replace_file(self._host, path, data, 0o600 if private else 0o644)
        return next(filter(None, backups), "")

    def _restart(self) -> str:
        """Restart the engine, and return the complaint if it does not come back."""
        unit = self._engine.unit
        # Docker allows three starts a minute.
        self._host.run(["systemctl", "reset-failed", unit, unit.replace(".service", ".socket")])
        result = self._host.run(["systemctl", "restart", unit], RESTART_TIMEOUT)
        return "" if result.ok else without_secrets(result.complaint, engines.files_of(self._host, self._engine))

    def _restart_or_go_back(self, way_back: dict[str, bytes | None], cri_was_down: bool) -> None:
        host, engine, title = self._host, self._engine, KINDS[self._engine.name].title
        host.write(self._restarting, CRI_WAS_DOWN if cri_was_down else b"")
        complaint = self._restart()
        if not complaint and not cri_was_down and cri_is_down(host, engine):
            complaint = f"Its CRI plugin did not load: see `journalctl -b -u {engine.unit}`."
        if not complaint:
            host.remove(self._restarting)
            return
        restored = [path for path in way_back if path != self._record]
        failed = self._put(way_back)
        outcome = f"{title} does not start with that either" if self._restart() else f"{title} runs again"
        host.remove(self._restarting)
        kept = f" The file that failed is kept as {failed}." if failed else ""
        raise NodeError(
            f"{title} did not start with its new set-up: {complaint} "
            f"{' and '.join(restored) or engine.config_file} is as it was, and {outcome}.{kept}"
        )

    def _finish_restart(self) -> Outcome:
        """Finish the restart that an earlier run began, with the policy's consent, before it was killed."""
        host, engine = self._host, self._engine
        cri_was_down = host.read_bytes(self._restarting) == CRI_WAS_DOWN
        with systemd.require_answers(host):
            shown = systemd.show(host, [engine.unit] if engine.unit else [], "ActiveState")
        down = any(each.get("ActiveState") in ("failed", "activating") for each in shown)
        if not down and (cri_was_down or not engine.running or not cri_is_down(host, engine)):
            host.remove(self._restarting)
            return Outcome()
        self._restart_or_go_back(self._remembered()[1], cri_was_down)
        return Outcome(restarted=True)

    def apply(self) -> Outcome:
        host, engine, change = self._host, self._engine, self._job.change
        if engine.restart_cut_short and not change.files:
            finished = self._finish_restart()
            if finished.restarted or not self._job.behind:
                return finished
        for path, seen in self._job.before.items():
            if reading.read(host, path) != seen:
                raise NodeError(f"{OVERTAKEN} {path} just now, so it was left as it is. Run again.")
        if change.files or (self._job.behind and self._job.restart != "never" and host.exists(engine.config_file)):
            validate(host, engine, change.trial, self._job.present)
        outcome = forecast(host, engine, self._job)  # last, so that little time is left for work to start
        restart, due = outcome.restarted, outcome.restarted or outcome.restart_due
        cri_was_down = restart and cri_is_down(host, engine)
        # A record is written ahead of its change and removed after it, in case the run is cut short.
        record = {self._record: change.record.encode() or None} if change.files else {}
        files = {**record, **change.files} if change.record else {**change.files, **record}
        way_back = self._remember(list(files)) if due else {}
        if due:
            flag_restart(host, engine)
        backup = self._put(files)
        if restart:
            self._restart_or_go_back(way_back, cri_was_down)
        if restart and self._job.present and lacks_runtime(host, engine):
            missing = f"{catalog.RUNTIME_PROGRAM} on its unit's PATH"
            raise NodeError(f"{KINDS[engine.name].title} was restarted, but did not find {missing}.")
        return replace(outcome, backup_file=backup)
