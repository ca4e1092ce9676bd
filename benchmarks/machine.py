"""What the figures were measured on."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.api import Json
from benchmarks.environment import Environment


def size() -> Json:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cores": len(os.sched_getaffinity(0)),
        "processor": model[1] if model else platform.machine(),
        "memoryGiB": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
    }


def versions(environment: Environment) -> Json:
    pod = environment.pod_of(environment.box)
    node = environment.api.get(f"/api/v1/nodes/{pod['spec']['nodeName']}")["status"]["nodeInfo"]
    return {
        "sandlot": version("sandlot"),
        "commit": _first_line("git", "describe", "--always", "--dirty"),
        "image": pod["spec"]["containers"][0]["image"],
        "Kubernetes": node["kubeletVersion"],
        "container runtime": node["containerRuntimeVersion"],
        "runsc": _first_line("runsc", "--version").removeprefix("runsc version "),
        "Linux": node["kernelVersion"],
        "Python": platform.python_version(),
        "kubernetes client": version("kubernetes"),
        "llm-sandbox": version("llm-sandbox"),
    }


def _first_line(*command: str) -> str:
    try:
        done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return done.stdout.partition("\n")[0]
