"""`sudo` for the sandbox's `user`. gVisor ignores the setuid bit, so the guest, which is user 0, starts the command.

The client connects to a socket in a folder that only that user can enter. It sends one byte with its standard streams
attached, an order as a line of JSON, and then a byte for each signal that it gets. The reply is a line of JSON with
`exit`, which is negative for a signal, or with `problem`.
"""

FOLDER = "/dev/shm/.sandlot-sudo"
SOCKET = f"{FOLDER}/socket"
