"""Room above a sandbox's limits, so that the guest can stop the code that passes one before the host ends it all."""

# gVisor's kernel, the guest, and the Python processes that wait for a call.
MEMORY_OVERHEAD_BYTES = 96 * 1024 * 1024
# What code can write between two of the guest's checks of the disk.
DISK_HEADROOM_BYTES = 256 * 1024 * 1024
