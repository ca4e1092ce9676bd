"""Score solutions with verl's own reward function, all at once. It prints each score, and its tests' statuses."""

import importlib.util
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The packages around it import torch and ray, which the function does not use.
for package in ("verl", "verl.utils", "verl.utils.reward_score"):
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
compute_score = importlib.import_module("verl.utils.reward_score.sandbox_fusion").compute_score

url, solutions = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
# verl's defaults.
at_once, memory_limit_mb = threading.Semaphore(64), 1024


def score(code, tests, timeout):
    value, details = compute_score(url, at_once, memory_limit_mb, f"```python\n{code}\n```", tests, timeout=timeout)
    return value, [each["api_request_error"] or each["status"] for each in details]


with ThreadPoolExecutor(len(solutions)) as threads:
    print(json.dumps(list(threads.map(lambda solution: score(*solution), solutions))))
