"""What a running sandbox is using."""

from sandlot.models.fields import Model


class SandboxUsage(Model):
    """What a sandbox is using now, by its own account, beside its limits."""

    cpu_seconds: float
    """Of all its processes, ended ones too, since it last started or woke. It never decreases while it runs."""
    cpu_limit: float
    """Cores."""
    memory_bytes: int
    """As the limit counts it."""
    memory_limit_bytes: int
    disk_bytes: int
    disk_limit_bytes: int
    processes: int
    """Processes and threads, with Sandlot's own few."""
    process_limit: int
