"""Runs moto's server, with the same arguments, so that a machine can run more than once.

moto deep-copies a state machine to start an execution. The copy takes in earlier
executions, whose locks cannot be copied. Definitions here never change, so a
shallow copy does as well.
"""

import copy

from moto.server import main
from moto.stepfunctions.models import StateMachine


def shallow_copy(machine: StateMachine, _memo: dict[int, object]) -> StateMachine:
    return copy.copy(machine)


StateMachine.__deepcopy__ = shallow_copy  # type: ignore[attr-defined]
main()
