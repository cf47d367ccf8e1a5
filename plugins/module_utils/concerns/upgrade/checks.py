"""The check that the last upgrade came to an end."""

from ...base.check import check
from ...base.finding import PASS, WARN, Outcome
from ...node_state import State
from . import catalog


@check("driver.upgrade_unfinished", explains=["boot.not_ready"])
def finished(state: State) -> Outcome:
    """An upgrade of the driver, or its rollback, is under way or was cut short (a warning)."""
    found = state.upgrade
    change = f"from {found.before} to {found.after}"
    if found.stage == catalog.DAMAGED:
        return Outcome(WARN, "The record of the last upgrade is damaged.", [catalog.RECORD], catalog.IF_DAMAGED)
    # The user's own verification runs at this stage, and may well be the doctor.
    if found.stage == catalog.VERIFIED:
        return Outcome(PASS, f"The upgrade {change} is verified, and not yet marked as done.")
    if found.stage not in catalog.UNFINISHED:
        return Outcome(PASS, "No upgrade is under way.")
    what = "rollback of the upgrade" if found.stage == catalog.ROLLING_BACK else "upgrade"
    fix = (
        "Unless it is still running, run gpunode.core.upgrade again with the same variables: it finishes the upgrade "
        "or goes back, from the packages on the node."
    )
    return Outcome(WARN, f"The {what} {change} is unfinished.", [f"{catalog.RECORD}: {found.stage}"], fix)
