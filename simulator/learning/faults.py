"""Why a user's function stopped a run. Compiled code keeps no traceback, so the call is made again in plain Python."""

import traceback
from typing import Any

import numpy as np

from simulator.learning import doors, steps
from simulator.learning.agents import Sarsa
from simulator.learning.custom import Learner
from simulator.learning.state import IN_CHOOSE, IN_POLICY, IN_SIGNAL, Learners


def raise_fault(agents: Any, learners: Learners, queues: np.ndarray, now: float) -> None:
    """Raise the error that explains the fault in ``learners.settings``."""
    records = {name: part.view(np.recarray) for name, part in learners._asdict().items() if part.dtype.names}
    function, door, arguments = _last_call(agents, learners._replace(**records), queues, now)
    function = getattr(function, "py_func", function)
    station = learners.agents["lane"][learners.settings["asker"][0]] % len(queues)
    what = f"at time {now:.6g}, {doors.described(function, door)}"
    try:
        with np.errstate(divide="raise", invalid="raise"):
            result = function(*arguments)
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code is function.__code__]
        where = doors.place(function, lines[-1] if lines else None)
        raise ValueError(f"{what} failed at station {station} with {type(error).__name__}: {error}{where}") from error
    if door is doors.CHOOSE:
        did = f"chose {learners.settings['result'][0]:g}"
        must = f"{door.must}, which were {arguments[0].options.tolist()}"
    else:
        did, must = f"gave {arguments[1].tolist() if door is doors.POLICY else result}", door.must
    raise ValueError(f"{what} {did} at station {station}; it must {must}{doors.place(function)}")


def _last_call(agents: Any, learners: Learners, queues: np.ndarray, now: float) -> tuple[Any, doors.Door, Any]:
    settings = learners.settings[0]
    if settings.fault == IN_POLICY:
        agent = learners.agents[settings.asker]
        chances = learners.chances[agent.first_arc : agent.first_arc + agent.degree]
        policy = getattr(agents.policy, "rule", agents.policy)
        return policy, doors.POLICY, (learners.values[: agent.degree], chances, learners.policy_parameters)
    if settings.fault in (IN_CHOOSE, IN_SIGNAL):
        decision = steps.decision_of(learners, queues, now)
        if settings.fault == IN_SIGNAL:
            return agents.signals[settings.signal], doors.SIGNAL, (decision, int(settings.option))
        return agents.choose if isinstance(agents, Learner) else agents.function, doors.CHOOSE, (decision,)
    function, door = (agents.reward, doors.REWARD) if isinstance(agents, Sarsa) else (agents.learn, doors.LEARN)
    return function, door, (steps.feedback_of(learners, now),)
