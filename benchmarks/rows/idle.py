"""What a sandbox costs while it waits, after one call, beside a pod that only sleeps."""

import time

from benchmarks.cgroups import PodUsage
from benchmarks.contestants.sandboxes import python_in
from benchmarks.figures import SANDLOT, Comparison, Figure
from benchmarks.trial import Trial

_ASLEEP = "a sleeping gVisor pod"
_PODS = 3


def measure(trial: Trial) -> list[Figure]:
    environment = trial.environment
    if environment.short:
        boxes, sleepers = [environment.box], [environment.pod]
    else:
        boxes = [trial.keep(environment.gateway.create()) for _ in range(_PODS)]
        sleepers = [trial.keep(environment.pods.start()) for _ in range(_PODS)]
    records = {SANDLOT: [environment.pod_of(box) for box in boxes], _ASLEEP: [pod.record for pod in sleepers]}
    usage = {name: [PodUsage.of(pod["metadata"]["uid"]) for pod in pods] for name, pods in records.items()}
    for box in boxes:
        trial.call(python_in(box))()
    trial.settle()

    before = {pod: pod.cpu_seconds() for pods in usage.values() for pod in pods}
    began = time.monotonic()
    time.sleep(trial.size(15, 0.2))
    window = time.monotonic() - began
    shares = {name: [100 * (pod.cpu_seconds() - before[pod]) / window for pod in pods] for name, pods in usage.items()}
    sizes = {name: [pod.working_set_bytes() / 2**20 for pod in pods] for name, pods in usage.items()}

    # A pod whose processes were charged elsewhere, or had died, would seem to cost nothing.
    trial.check(all(before.values()), True, "Whether every cgroup has counted its pod's start")
    for box in boxes:
        trial.call(python_in(box))()

    memory, cpu = (
        Figure("An idle sandbox's memory", sizes, "MiB"),
        Figure("An idle sandbox's CPU", shares, "% of a core"),
    )
    return [
        memory.add(
            Comparison(memory.median(SANDLOT) - memory.median(_ASLEEP), " MiB", f"above {_ASLEEP}", 64, "at most")
        ),
        cpu.add(Comparison(cpu.median(SANDLOT), "%", "of a core", 0.5, "under")),
    ]
