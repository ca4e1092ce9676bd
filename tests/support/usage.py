"""Check a sandbox's usage against work of a known size."""

from sandlot import Sandbox
from support.waiting import wait_until

_MIB = 1024 * 1024
_BURN = "import time\nbegan = time.process_time()\nwhile time.process_time() - began < 0.3: pass"
_HOLD = """
import threading
held = b"x" * (100 << 20)
for _ in range(20):
    threading.Thread(target=threading.Event().wait).start()
print("holding", flush=True)
"""


def assert_usage_follows_the_work(box: Sandbox) -> None:
    box.python("")
    before = box.usage()
    # One is the fork server's child, and one the guest's grandchild. Both have ended.
    assert box.python(_BURN).ok
    assert box.exec(f"python3 -c '{_BURN}'; head -c 20M /dev/urandom > /tmp/data").ok
    wait_until(lambda: box.usage().cpu_seconds >= before.cpu_seconds + 0.58, "the CPU time to be counted")
    holder = box.start(["python3", "-c", _HOLD])
    assert holder.read(wait=30).stdout.startswith("holding")
    wait_until(lambda: 19 * _MIB < box.usage().disk_bytes - before.disk_bytes < 25 * _MIB, "the file to be counted")
    during = box.usage()
    assert 90 * _MIB < during.memory_bytes - before.memory_bytes < 160 * _MIB
    assert 19 <= during.processes - before.processes <= 25

    holder.kill()
    box.exec("rm /tmp/data")
    wait_until(lambda: box.usage().memory_bytes < during.memory_bytes - 90 * _MIB, "the memory to come back")
    wait_until(lambda: box.usage().disk_bytes < during.disk_bytes - 19 * _MIB, "the disk to come back")
    assert box.usage().cpu_seconds >= during.cpu_seconds
