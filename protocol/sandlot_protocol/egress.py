"""What the guest and the egress proxy agree on."""

# Where programs in a sandbox find the proxy.
HOST, PORT = "127.0.0.1", 3128
URL = f"http://{HOST}:{PORT}"
PYPI_PATH, NPM_PATH = "/pypi/simple/", "/npm/"
# A GET of this and a host name gets a 403 if no port of that host is allowed. Otherwise it gets JSON with the ports
# that `network.allow` has for it, and whether `*` allows every other too: {"listed": [80, 443], "any": false}.
NAMES_PATH = "/names/"
# Starts the reason phrase of each reply that is the proxy's own.
SIGNATURE = "Sandlot: "
# In a refusal that is about one host, it has that host as an entry of `network.allow`.
HOST_HEADER = "Sandlot-Refused-Host"

# The size of a sandbox's list of refused hosts.
MAX_HOSTS = 100
MAX_TEXT_CHARACTERS = 1024
