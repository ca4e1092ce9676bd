"""The table of a Sandbox's states, and the statuses that the operator makes from it."""

import pytest

from sandlot.models.sandboxes import Phase, PodReference, SandboxStatus, Snapshot
from sandlot_core.resources.causes import Cause, cause_of
from sandlot_core.resources.lifecycle import LIFE_CYCLE, State, Trigger, state_of
from sandlot_core.resources.objects import SANDBOX
from sandlot_operator.reconcilers.sandboxes.transitions import transition

SNAPSHOT = Snapshot(name="files", version=1, size=1, sha256="0")
POD = PodReference(name="pod", uid="1", address="127.0.0.1:1")
STORED = {
    State.STARTING: ("Pending", "QuotaExceeded", None),
    State.RUNNING: ("Running", "Running", None),
    State.PAUSING: ("Running", "Pausing", None),
    State.PAUSED: ("Paused", "Idle", 0),
    State.WAKING: ("Pending", "Resuming", 0),
    State.WAKE_FAILED: ("Paused", "SnapshotDamaged", 1),
    State.FAILED: ("Failed", "Exited", None),
}
LISTED = [(state, *step) for state, row in LIFE_CYCLE.items() for step in row.transitions.items()]


def sandbox_with(status):
    return SANDBOX.new("team", "box", {"generation": 1}, status=status)


def stored(phase, reason, wakes=None):
    condition = {"type": "Ready", "status": str(phase == "Running"), "reason": reason, "lastTransitionTime": "then"}
    return sandbox_with({"phase": phase, "conditions": [condition], "wakes": wakes})


def step(state, trigger, cause, **fields):
    sandbox = stored(*STORED[state])
    return transition(sandbox, SandboxStatus.model_validate(sandbox["status"] | fields), trigger, cause, "why.")


def reachable(state):
    found, new = set(), {state}
    while new:
        found |= new
        new = {target for each in new for target in LIFE_CYCLE[each].transitions.values()} - found
    return found


def test_every_state_trigger_and_phase_is_used():
    assert reachable(State.STARTING) == set(LIFE_CYCLE) == set(State)
    assert {trigger for _, trigger, _ in LISTED} == set(Trigger)
    assert {state.phase for state in State} == set(Phase)


def test_only_a_failed_sandbox_never_runs_again():
    assert {state for state in State if State.RUNNING not in reachable(state)} == {State.FAILED}


@pytest.mark.parametrize("state", State)
def test_a_state_is_read_from_a_stored_status(state):
    assert state_of(stored(*STORED[state])) is state


def test_a_sandbox_with_no_status_is_starting():
    assert (state_of({}), cause_of({})) == (State.STARTING, Cause.NEW)


@pytest.mark.parametrize(
    ("phase", "state"),
    [
        ("Pending", State.STARTING),
        ("Running", State.RUNNING),
        ("Paused", State.WAKE_FAILED),
        ("Failed", State.FAILED),
        ("Migrating", State.STARTING),
    ],
)
def test_a_status_from_another_release_has_a_state(phase, state):
    sandbox = stored(phase, "NeverHeardOf")
    assert (state_of(sandbox), cause_of(sandbox)) == (state, Cause.UNKNOWN)


@pytest.mark.parametrize(("state", "trigger", "target"), LISTED)
def test_a_transition_writes_a_status_that_reads_as_its_target(state, trigger, target):
    for cause in LIFE_CYCLE[target].causes or [Cause.INVALID_SPEC]:
        status = step(state, trigger, cause)
        assert state_of(sandbox_with(status.to_json())) is target
        assert (status.phase, status.reason) == (target.phase, cause)
        assert status.conditions[0].status == str(target.phase == "Running")


def test_a_failure_to_wake_keeps_the_snapshot_and_a_failure_to_start_drops_it():
    assert step(State.WAKING, Trigger.FAIL, Cause.RESTORE_FAILED, snapshot=SNAPSHOT).snapshot == SNAPSHOT
    assert step(State.STARTING, Trigger.FAIL, Cause.RESTORE_FAILED, snapshot=SNAPSHOT).snapshot is None


def test_a_pause_gives_up_the_pod_and_the_network():
    status = step(State.PAUSING, Trigger.PAUSE, Cause.IDLE, pod=POD, network={"allow": ["*"]})
    assert (status.pod, status.network) == (None, None)


@pytest.mark.parametrize(
    ("state", "trigger", "cause", "phase"),
    [(State.RUNNING, Trigger.PAUSE, Cause.IDLE, "Paused"), (State.STARTING, Trigger.START, Cause.EVICTED, "Running")],
)
def test_a_transition_that_is_not_listed_is_logged_and_still_made(state, trigger, cause, phase, unlisted_transitions):
    assert step(state, trigger, cause).phase == phase
    record = unlisted_transitions.pop()
    assert record.levelname == "ERROR"
    assert f"Sandbox team/box: the life cycle has no {trigger.name} from {state.name}" in record.getMessage()
