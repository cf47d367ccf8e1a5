"""Which of a node's faults a run would mend, by what each check declares and what the run would do."""

from __future__ import annotations

import re
from typing import Sequence

from ...base import causes
from ...base.check import DECLARED
from ...base.finding import FAIL, WARN, Finding
from ...node_state import State


def _is_mended(state: State, finding: Finding, planned: Sequence[str]) -> bool:
    check = DECLARED[finding.id]
    matching = (action for action in planned if check.mended_by and re.match(check.mended_by, action))
    return any(not check.mended_if or check.mended_if(state, finding, action) for action in matching)


def mended(state: State, findings: Sequence[Finding], planned: Sequence[str]) -> list[Finding]:
    """The causes that one of these actions ends, and their effects. An effect stays for as long as its cause does."""
    faults = [each for each in causes.arranged(findings) if each.status in (FAIL, WARN)] if planned else []
    ended = {each.id for each in faults if not each.caused_by and _is_mended(state, each, planned)}
    return [each for each in faults if (each.caused_by or each.id) in ended]
