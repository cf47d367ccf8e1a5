"""Which engines get the runtime, and which of their faults the doctor reports and the role refuses."""

from __future__ import annotations

from typing import Collection, Sequence

from ....base.errors import NodeError
from ....base.layout import OPERATOR_DIRECTORY
from ....base.unreadable import is_recorded
from ....node_state import State
from ..catalog import DOCKER, KINDS, RANCHER
from ..state import EFFECTS, NO_CONTAINERS, NO_GPU, RISK, STOPS, Engine, EngineFault

CONSEQUENCES = {
    STOPS: "{} cannot start with its present set-up",
    NO_CONTAINERS: "{} cannot run containers",
    NO_GPU: "{} cannot run a container with the nvidia runtime",
    RISK: "The set-up of {} may not do what is meant",
}


def passed_over(state: State, engine: Engine) -> str:
    """Why `auto` leaves the engine out, if it does."""
    if engine.cri_disabled:
        return "CRI is disabled"
    if engine.only_for_docker:
        return "only Docker uses it"
    if not KINDS[engine.name].units:
        return "" if engine.reads_cdi else "too old for CDI"
    by_operator = engine.name != DOCKER and state.toolkit.runtime.startswith(OPERATOR_DIRECTORY)
    return "the GPU Operator configures it" if by_operator else ""


def is_dockers(engine: Engine) -> bool:
    """Whether this is a containerd that only Docker uses. Where it has no unit, dockerd ignores its file."""
    return engine.only_for_docker and bool(engine.unit)


def is_left_alone(state: State, name: str) -> bool:
    """Whether the role's list of engines leaves it out."""
    return is_recorded(state.gaps, "toolkit.left_alone") and name in state.toolkit.left_alone


def automatic(state: State) -> list[str]:
    known = (state.engine_details.get(name, Engine(name)) for name in state.engines if name in KINDS)
    return [each.name for each in known if not passed_over(state, each)]


def faults_of(state: State, engine: Engine) -> list[EngineFault]:
    """The engine's faults, worst first. A bundle that predates the field has none."""
    found = engine.faults if is_recorded(state.gaps, "engine_details.faults") else ()
    return sorted(found, key=_rank)


def _rank(fault: EngineFault) -> int:
    return EFFECTS.index(fault.effect) if fault.effect in EFFECTS else len(EFFECTS)


def consequence(engine: Engine, faults: Sequence[EngineFault]) -> str:
    return CONSEQUENCES.get(min(faults, key=_rank).effect, CONSEQUENCES[RISK]).format(KINDS[engine.name].title)


def refusal(engine: Engine, faults: Sequence[EngineFault]) -> NodeError:
    causes = " ".join(f"{each.detail}. {each.remedy}".strip() for each in faults)
    return NodeError(f"{consequence(engine, faults)}, and the role cannot mend that: {causes}")


def require_mendable(engine: Engine, settings: Collection[str] = ()) -> None:
    """Refuse what the role will not mend. `settings` are the keys of daemon.json that are to change."""
    lasting = [each for each in engine.faults if each.remedy and each.blocks_role and each.setting not in settings]
    if lasting:
        raise refusal(engine, lasting)


def require_sound(engine: Engine) -> None:
    """Refuse an engine that has a fault although its files are all that the role would make them."""
    if engine.config_error:
        raise NodeError(f"{KINDS[engine.name].program} rejects {engine.config_file}: {engine.config_error}")
    # k3s and RKE2 mend some by starting again.
    left = [each for each in engine.faults if each.effect != RISK and (each.remedy or engine.name not in RANCHER)]
    if left:
        raise refusal(engine, left)
