"""What a guest is told as it starts, on either fleet."""

import json
import math
from collections.abc import Sequence

from sandlot.models.fields import amount
from sandlot.models.sandboxes import Limits
from sandlot_protocol.constants import TOOLKIT
from sandlot_protocol.messages.control import Layout, Settings

TOOLKIT_COMMAND = [f"{TOOLKIT}/bin/busybox", "sh", f"{TOOLKIT}/start"]
"""It starts the guest in a sandbox with `image` or `root`."""


def guest_settings(
    key: str,
    listen: str | int,
    limits: Limits,
    preload: Sequence[str],
    user: int | None = None,
    layout: Layout | None = None,
    account: str | None = None,
    *,
    is_shared: bool = False,
) -> str:
    """The value of SANDLOT_GUEST."""
    settings = Settings(
        key=key,
        listen=listen,
        cpus=math.ceil(amount(limits.cpu)),
        memory=int(amount(limits.memory)),
        disk=int(amount(limits.disk)),
        processes=limits.processes,
        preload=list(preload),
        user=user,
        layout=layout,
        account=account,
        is_shared=is_shared,
    )
    return json.dumps(settings.to_json())
