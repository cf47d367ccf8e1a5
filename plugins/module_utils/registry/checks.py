"""The checks of a node or an image, from the concerns."""

from ..base.check import DECLARED, Check, declared_in
from .concerns import CONCERNS

_OWNERS = {check.id: concern for concern in CONCERNS for check in declared_in(*concern.checks())}
# Of two faults that explain a third equally well, the earlier counts as its cause.
CHECKS = sorted((DECLARED[id] for id in _OWNERS), key=lambda check: (check.needs, check.rank))


def role_of(check: Check) -> str:
    """The role that mends the fault. A concern that only diagnoses finds faults of others, which the ids name."""
    area = check.id.partition(".")[0]
    return _OWNERS[check.id].role or next((each.role for each in CONCERNS if each.role.endswith(f"_{area}")), "")
