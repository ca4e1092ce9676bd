"""The daemon inside a sandbox. It needs only `sandlot_protocol` and the standard library."""

# A worker takes the two packages' folder off `sys.path` before it runs a user's code, so both must be found now.
import sandlot_protocol  # noqa: F401
