"""The guest's side of a shipped call that goes on in the background."""

import subprocess
import sys

# As after a pause, the pids that come next have folders already.
PROGRAM = """
import os, pathlib, sys
from sandlot_guest.functions import jobs

jobs.FOLDER = sys.argv[1]
earlier = [pathlib.Path(jobs.FOLDER, str(os.getpid() + step), "reply") for step in range(1, 60)]
for reply in earlier:
    reply.parent.mkdir()
    reply.write_text("earlier")
assert jobs.wait(jobs.start("", "AAAA")) == "replied"
assert {reply.read_bytes() for reply in earlier} == {b"earlier"}
"""


def test_a_job_does_not_replace_an_earlier_one_that_had_its_pid(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], check=True, timeout=60)
