"""Start the image's Chromium, fit for a sandbox: `chromium.py ARGUMENT...`. It finds the proxy in its variables."""

from __future__ import annotations

import os
import sys

PROGRAM = "/usr/lib/chromium/chromium"
# Chromium refuses this port without opening a connection. Some of its services have an address but no switch.
_NOWHERE = "http://127.0.0.1:1/"
_FLAGS = (
    "--no-sandbox",  # gVisor is the sandbox, and lacks what Chromium's own needs.
    "--disable-dev-shm-usage",  # /dev/shm is 64 MiB.
    "--disable-gpu",
    "--no-first-run",
    "--no-default-browser-check",
    "--password-store=basic",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-field-trial-config",
    "--disable-sync",
    "--no-pings",
    f"--component-updater=url-source={_NOWHERE}",
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
)
_DISABLE = "--disable-features="
_FEATURES = (
    "AimEnabled",
    "AimServerEligibilityEnabled",
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    # Each of these starts a renderer ahead of need, which is dear in gVisor.
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
)


def command(arguments: list[str]) -> list[str]:
    """Chromium heeds only the last list of features, so the caller's and ours become one."""
    theirs = [argument.removeprefix(_DISABLE) for argument in arguments if argument.startswith(_DISABLE)]
    rest = [argument for argument in arguments if not argument.startswith(_DISABLE)]
    return [PROGRAM, *_FLAGS, _DISABLE + ",".join([*_FEATURES, *theirs]), *rest]


if __name__ == "__main__":
    os.execv(PROGRAM, command(sys.argv[1:]))
