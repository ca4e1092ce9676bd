"""The certificates against which the proxy verifies a server."""

import ssl

from sandlot.errors import SetupError


def trusting(certificates: str, setting: str) -> ssl.SSLContext:
    """The public ones, and those that an admin gave in `setting`."""
    trust = ssl.create_default_context()
    try:
        if certificates:
            trust.load_verify_locations(cadata=certificates.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise SetupError(f"There is no certificate in PEM form in {setting}.") from None
    return trust
