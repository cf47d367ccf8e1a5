"""Which of a node's faults a run would mend, by what each check declares and what the run would do."""

from __future__ import annotations

import re
from typing import Sequence

from ...base import causes
from ...base.check import DECLARED
from ...base.finding import FAIL, WARN, Finding


def _is_mended(finding: Finding, planned: Sequence[str]) -> bool:
    check = DECLARED[finding.id]
    if not check.mended_by or (check.mended_if and not check.mended_if(finding)):
        return False
    return any(re.match(check.mended_by, action) for action in planned)


def mended(findings: Sequence[Finding], planned: Sequence[str]) -> list[Finding]:
    """The causes that one of these actions ends, and their effects. An effect stays for as long as its cause does."""
    faults = [each for each in causes.arranged(findings) if each.status in (FAIL, WARN)] if planned else []
    ended = {each.id for each in faults if not each.caused_by and _is_mended(each, planned)}
    return [each for each in faults if (each.caused_by or each.id) in ended]
