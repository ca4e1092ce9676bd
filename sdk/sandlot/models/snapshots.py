"""Named snapshots, as resources and over HTTP."""

from pydantic import Field, StrictBool

from sandlot.models.fields import Env, Label, Model, Name, Path, Request
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Lifetime, Origin, Snapshot, Status


class SnapshotOptions(Request):
    ttl_seconds: Lifetime | None = None
    """Delete it this long after it was taken. By default it stays until it is deleted."""
    env: Env | None = None
    """Environment variables for the sandboxes that start from it, on top of its source's."""
    workdir: Path | None = None
    """The folder that their commands start in. The default is its source's."""
    revision: Label | None = None
    """A label for its content, such as a hash of the inputs of a build."""


class SnapshotSpec(SnapshotOptions):
    """A sandbox's files under a name, which outlives it. An edit of any field but ttlSeconds takes it again, and the
    older content stays until the new one is stored."""

    sandbox: Name
    """The Sandbox to take it of, running or paused."""
    request_id: Label | None = None
    """Any text. Change it to take the snapshot again when nothing else has changed. The gateway sets it."""


class SnapshotStatus(Status):
    """What is stored."""

    phase: str = "Pending"
    """Pending, Ready or Failed. Once it is Ready it stays so, even if it cannot be taken again."""
    snapshot: Snapshot | None = None
    """Its files."""
    origin: Origin | None = None
    """What they belong on, and the settings that a sandbox gets with them."""
    applied_spec: str | None = None
    """The spec with which they were taken, as JSON."""
    taken_at: str | None = None
    """When they were taken."""


class CreateSnapshot(SnapshotOptions):
    """A snapshot to take of a sandbox."""

    name: Name
    replace: StrictBool = False
    """Take the place of a snapshot of that name. The older one stays until the new one is stored."""


class SnapshotInfo(Model):
    """A named snapshot, as the gateway shows it."""

    name: str
    phase: str
    """Pending, Ready or Failed."""
    reason: str = ""
    message: str = ""
    sandbox: str = ""
    """Its source, which may be gone."""
    template: str = DEFAULT_TEMPLATE
    image: str | None = None
    """As its source named it. Null for a template's own image."""
    image_digest: str | None = None
    root: bool = False
    user: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    workdir: str | None = None
    revision: str | None = None
    """Of the content that is stored."""
    size: int = 0
    """In bytes, compressed."""
    created_at: str = ""
    """When that content was taken."""
    ttl_seconds: int | None = None


class SnapshotList(Model):
    items: list[SnapshotInfo]
    next: str | None = None
    """Pass this as `after` for the next page."""
