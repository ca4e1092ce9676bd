"""Limits, ports and paths that a guest and its callers both rely on."""

SNAPSHOT_VERSION = 1  # The home folder.
ROOT_SNAPSHOT_VERSION = 2  # The changes to the whole file system of a sandbox with `root`.
USER_SNAPSHOT_VERSION = 3  # /workspace and /home, of a sandbox with `user` and no `root`.
TOOLKIT = "/.sandlot"  # The guest's own programs, in a sandbox with `image` or `root`.
GUEST_FOLDER = "/opt/sandlot"  # The guest's packages, in a template's image.
WORKSPACE = "/workspace"
HOMES = "/home"  # The home of a sandbox's `user` is in it, under that name.
IMAGE_WORKDIR_VARIABLE = "SANDLOT_IMAGE_WORKDIR"
LOGIN_PATH_VARIABLE = "SANDLOT_LOGIN_PATH"

MAX_OUTPUTS = 1000  # Rich values from one cell.
# Among a notebook cell's rich values: the mark of its last expression, and a DataFrame's columns.
MAIN_RESULT_TYPE = "application/vnd.sandlot.main+json"
TABLE_TYPE = "application/vnd.sandlot.table+json"
MAX_PYTHON_SESSIONS = 16

# A shared sandbox takes no more runs after so many, or after so long.
SHARED_RUNS = 5000
SHARED_LIFE_SECONDS = 3600

CDP_PORT = 9222
VNC_PORT = 5900
DOWNLOADS = f"{WORKSPACE}/Downloads"

MAX_MCP_REPLY_BYTES = 16 * 1024 * 1024
# An MCP server's handshake or listing that is older than this blocks no more callers. The server may be downloading
# itself, so it is left running.
MCP_START_SECONDS = 40
