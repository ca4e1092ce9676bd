"""The home folder as one stream, and back: a tar archive in gzip, which ordinary tools can open.

It keeps bytes, modes, times to the nanosecond, symbolic and hard links, and FIFOs.
Its first member is the folder itself. `root_changes` adds to the format for a sandbox with `root`, and
`user_folders` for one with `user` and no `root`.
"""

RUNS_HEADER = "SANDLOT.runs"
"""On the first member: the ids of the runs that the sandbox has made, which must not be made again."""
