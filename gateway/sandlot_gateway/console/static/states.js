// What a sandbox's phase and reason say of its state. The table is in sandlot_core/resources/lifecycle.py.

export const isPending = (box) => box.phase === "Pending";
export const isUp = (box) => box.phase === "Running";
export const isPausing = (box) => box.reason === "Pausing";
export const isPaused = (box) => box.phase === "Paused";
export const takesCalls = (box) => isUp(box) && !isPausing(box);
export const failedToPause = (box) => box.reason === "PauseFailed";
export const wasIdle = (box) => box.reason === "Idle";

/** Whether its reason says more than its state does. */
export const hasNotableReason = (box) => !["Ready", "Running", "Paused", "Pausing", "New"].includes(box.reason);

/** As it will be shown once the operator has begun the pause that was asked for. */
export const asPausing = (box) => (isUp(box) ? { ...box, reason: "Pausing" } : box);
