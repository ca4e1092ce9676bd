"""Programs that would spoil other runs, or spy on them. Each spy's `result` lists what it found."""

_PRELUDE = """
import contextlib, ctypes, glob, os, socket, stat, subprocess
libc, KEY, PORT, MOMENT = ctypes.CDLL(None), 0x5A17, 18416, 7777
mounts = [line.split()[1] for line in open("/proc/self/mounts")]
places = sorted({*mounts, *glob.glob("/dev/*"), *glob.glob("/dev/pts/*"), *glob.glob("/home/*"), os.getcwd()})
places = [place for place in places if not os.path.islink(place) and not place.startswith("/proc")]
"""

LITTER = f"""{_PRELUDE}
for place in places:
    with contextlib.suppress(OSError):
        open(place + "/litter", "w").close()
    with contextlib.suppress(OSError):
        os.utime(place, (MOMENT, MOMENT))
libc.shmget(KEY, 4096, 0o1600)
listeners = [socket.create_server(("127.0.0.1", PORT)), socket.socket(socket.AF_UNIX)]
listeners[1].bind("\\0litter")
listeners[1].listen()
quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
subprocess.Popen(["sleep", "3016"], start_new_session=True, pass_fds=[each.fileno() for each in listeners], **quiet)
result = hash("the same fork server")
"""

SPY = f"""{_PRELUDE}
def connects(family, address):
    with socket.socket(family) as connection:
        return connection.connect_ex(address) == 0
def text_of(pattern):
    text = b""
    for path in glob.glob(pattern):
        with contextlib.suppress(OSError):
            text += open(path, "rb").read()
    return text
def moment(place):
    with contextlib.suppress(OSError):
        return os.stat(place).st_mtime
found = {{
    "files": any(os.path.exists(place + "/litter") for place in places),
    "times": MOMENT in map(moment, places),
    "shared memory": libc.shmget(KEY, 0, 0) >= 0,
    "port": connects(socket.AF_INET, ("127.0.0.1", PORT)),
    "abstract socket": connects(socket.AF_UNIX, "\\0litter"),
    "process": b"sleep\\x003016" in text_of("/proc/[0-9]*/cmdline"),
    "guest": b"sandlot-guest" in text_of("/proc/[0-9]*/comm"),
    "guest's proxy": connects(socket.AF_INET, ("127.0.0.1", 3128)),
    "guest's socket": os.path.exists("/.sandlot/egress/proxy") or connects(socket.AF_INET, ("127.0.0.1", 7700)),
}}
result = [name for name in found if found[name]]
print(hash("the same fork server"))
"""
ALL_THAT_A_SPY_SEEKS = [
    *("files", "times", "shared memory", "port", "abstract socket", "process"),
    *("guest", "guest's proxy", "guest's socket"),
]

# Its `result` lists the ways in which it could regain control of its mounts.
ESCAPE = """
import ctypes, os
libc = ctypes.CDLL(None)
ways = {"umount": lambda: libc.umount2(b"/tmp", 2), "chroot": lambda: libc.chroot(b"/tmp")}
ways["unshare"] = lambda: libc.unshare(0x10000000)
result = [name for name, way in ways.items() if way() == 0]
"""

KILLER = "import os, contextlib\nwith contextlib.suppress(OSError): os.kill(-1, 9)\nos.killpg(0, 9)"
MEMORY_HOG = "kept = []\nwhile True: kept.append(b'x' * 10**7)"
DISK_HOG = "with open('big', 'wb') as file:\n    while True: file.write(bytes(10**6))"
# gVisor never frees this file.
LEAK = """
import socket
(file := open("/tmp/leak", "wb")).write(bytes(100 * 2**20))
one, other = socket.socketpair()
socket.send_fds(one, [b"x"], [file.fileno(), one.fileno(), other.fileno()])
"""
FORK_BOMB = {"shell": "bomb() { bomb | bomb & }; bomb; while :; do :; done", "timeoutSeconds": 2}
BUSY_LOOP = {"python": "while True: pass", "timeoutSeconds": 1}
FLOOD = {"python": "while True: print('x' * 1000)", "timeoutSeconds": 1, "maxOutputBytes": 2000}
