"""Sandboxes and their templates, as resources and over HTTP."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictInt, model_validator

from sandlot.models.credentials import AllowedCredential, AllowedSecret, Credential, SecretName
from sandlot.models.fields import (
    DURATION,
    NAME_PATTERN,
    Argument,
    Cores,
    Disk,
    Env,
    EnvValue,
    Memory,
    Model,
    Name,
    Request,
)
from sandlot.models.hosts import Cidr, HostEntry
from sandlot.models.images import Image, ImagePattern
from sandlot.models.labels import LabelChanges, Labels
from sandlot.models.tickets import Urls

DEFAULT_TEMPLATE = "python"
HTTP_TTL_SECONDS = 3600
START_WAIT_SECONDS = 60.0
SNAPSHOT_WAIT_SECONDS = 600.0
OWN_MCP_SERVER = "sandbox"
MAX_WARM_TOO_LOW = "maxWarm must be at least warm"
TWO_SOURCES = "give snapshot or from, not both"
_ROOTLESS_USER = "user"
# A Pending sandbox with one of these reasons will not start until somebody changes the cluster.
HOPELESS_REASONS = frozenset(
    {"TemplateNotFound", "RuntimeClassMissing", "ImageUnavailable", "PodRefused"}
    | {"SecretNotFound", "SecretUnusable", "NetworkNotIsolated", "SourceNotFound", "SnapshotFailed"}
)

Processes = Annotated[StrictInt, Field(ge=8, le=32_768)]
Lifetime = Annotated[StrictInt, Field(ge=1, le=10 * 365 * 86_400), DURATION]
PoolSize = Annotated[StrictInt, Field(ge=0, le=10_000)]
UserName = Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_-]*$", max_length=32)]
ModuleName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z0-9_]+)*$", max_length=128)]


class Phase(StrEnum):
    """A sandbox's `phase`. That field is a plain string, since a newer release may have more."""

    PENDING = "Pending"
    RUNNING = "Running"
    PAUSED = "Paused"
    FAILED = "Failed"


class Condition(Model):
    """One fact about a resource, with its reason."""

    type: str
    """What the fact is about."""
    status: str
    """True or False."""
    reason: str
    """Why, as one word for programs."""
    message: str = ""
    """Why, for people."""
    last_transition_time: str | None = None
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this is about."""


class Status(Model):
    conditions: list[Condition] = Field(default_factory=list)
    """Why it is as it is."""

    @property
    def reason(self) -> str:
        return self.conditions[0].reason if self.conditions else "New"

    @property
    def message(self) -> str:
        return self.conditions[0].message if self.conditions else "the operator has not seen it yet."


class Resources(Request):
    """Limits for one sandbox. Each is the template's unless it is given."""

    cpu: Cores | None = None
    """Cores, such as 0.5, 500m or 2."""
    memory: Memory | None = None
    """Memory for the user's code, such as 512Mi."""
    disk: Disk | None = None
    """Space in /workspace, /tmp and the home of `user` together, such as 1Gi."""
    processes: Processes | None = None
    """Processes and threads at one time."""


class Limits(Request):
    """The default and the greatest limits of a template's sandboxes."""

    cpu: Cores = "1"
    """Cores, such as 0.5, 500m or 2."""
    memory: Memory = "512Mi"
    """Memory for the user's code, such as 512Mi."""
    disk: Disk = "4Gi"
    """Space in /workspace, /tmp and the home of `user` together, such as 1Gi."""
    processes: Processes = 256
    """Processes and threads at one time."""


class Reservation(Request):
    """What the scheduler sets aside for each sandbox."""

    cpu: Cores = "50m"
    """Cores."""
    memory: Memory = "128Mi"
    """Memory."""


class Network(Request):
    """What a sandbox may reach, through the egress proxy."""

    allow: list[HostEntry] = Field(default_factory=list, max_length=256)
    """Hosts, as host or host:port, on ports 80 and 443 by default. *.example.org is its subdomains; * is any public
    host, on any port."""
    packages: StrictBool = False
    """Whether it may install from the package indexes that the admin configured."""


class NetworkCeiling(Network):
    """The most that a template's sandboxes may ask to reach."""

    direct: list[Cidr] = Field(default_factory=list, max_length=64)
    """Address ranges that all of its sandboxes reach without the proxy, on any port. Only on a cluster."""


class McpServer(Request):
    """A program in the sandbox that speaks MCP on its standard streams. It is started at its first use."""

    name: Annotated[str, Field(pattern=NAME_PATTERN, max_length=32)]
    """Lowercase letters, digits and hyphens. `sandbox` is taken by Sandlot's own tools."""
    command: Annotated[list[Argument], Field(min_length=1, max_length=256)]
    """The program and its arguments, with no shell. It starts in the folder that commands start in."""
    env: Env | None = None
    """Environment variables, on top of the sandbox's. They are not secret."""


def _check_server_names(servers: list[McpServer]) -> list[McpServer]:
    names = [OWN_MCP_SERVER, *(server.name for server in servers)]
    if taken := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f'the name "{taken}" is taken; give each server its own')
    return servers


McpServers = Annotated[list[McpServer], Field(max_length=16), AfterValidator(_check_server_names)]


class TemplateSpec(Request):
    """An image, and the most that a sandbox made from it may ask for."""

    image: Annotated[str, Field(min_length=1, max_length=512, pattern=r"^\S+$")]
    """An image with python3, bash, and the guest in /opt/sandlot."""
    allowed_images: Annotated[list[ImagePattern], Field(max_length=256)] | None = None
    """The images that a sandbox may name in `image`, such as registry.example/team/*; * is any. The default is none on
    a cluster, and any on one machine."""
    allow_root: StrictBool | None = None
    """Whether a sandbox may set `root`. The default is false on a cluster, and true on one machine."""
    image_pull_secrets: Annotated[list[SecretName], Field(max_length=16)] | None = None
    """Secrets in its namespace with which its own image and the allowed ones are pulled. Only on a cluster."""
    resources: Limits = Field(default_factory=Limits)
    """The default and the greatest limits."""
    requests: Reservation = Field(default_factory=Reservation)
    """What the scheduler sets aside for each sandbox."""
    network: NetworkCeiling = Field(default_factory=NetworkCeiling)
    """The most that a sandbox may ask to reach. The default is nothing."""
    allowed_secrets: Annotated[list[AllowedSecret], Field(max_length=256)] | None = None
    """The Secrets that a sandbox may name in `secrets`; * is any in the namespace. The default is none."""
    allowed_credentials: Annotated[list[AllowedCredential], Field(max_length=256)] | None = None
    """The Secrets that a sandbox may name in `credentials`, and the hosts that each may go to. The default is none."""
    mcp_servers: McpServers | None = None
    """MCP servers whose tools all of its sandboxes offer."""
    preload: Annotated[list[ModuleName], Field(max_length=64)] | None = None
    """Python modules to import before any call arrives, such as pandas. Their memory counts against the limit."""
    warm: PoolSize = 0
    """How many started pods to keep ready for new sandboxes."""
    max_warm: PoolSize | None = None
    """How large the pool may grow while claims have to wait. The default is `warm`, and 4 more for the images and
    `root` that sandboxes keep asking for."""

    @model_validator(mode="after")
    def _check_pool(self) -> Self:
        if self.max_warm is not None and self.max_warm < self.warm:
            raise ValueError(MAX_WARM_TOO_LOW)
        return self


class TemplateStatus(Status):
    """The state of the template's pool."""

    ready: int = 0
    """Warm pods that can be claimed now."""


def user_problem(user: str | None, image: str | None, *, root: bool) -> str | None:
    """Why a sandbox cannot have that `user`."""
    if user == "root":
        return 'user is "root". To run as user 0, set root to true and leave user out'
    if user and not root and image:
        return "user needs root in a sandbox with image. Set root to true, or leave user out"
    if user and not root and user != _ROOTLESS_USER:
        return f'user is "{user}", and without root it can only be "{_ROOTLESS_USER}". Set root to true'
    return None


class SandboxSpec(Request):
    """An isolated place to run code. Every field is optional."""

    template: Name = DEFAULT_TEMPLATE
    """The SandboxTemplate, in the same namespace."""
    image: Image | None = None
    """Any Linux OCI image, in place of the template's. The template's allowedImages must match it."""
    root: StrictBool | None = None
    """Run as user 0 inside gVisor, with a root file system that can be changed. It needs the template's allowRoot."""
    user: UserName | None = None
    """The account that commands, terminals and code run as, whose home and working folder is /home/NAME. With `root`,
    it is made if the image lacks it, and it may use sudo. Without `root`, only `user` is allowed, and no `image`."""
    snapshot: Name | None = None
    """A SandboxSnapshot to start from, with its files, image, `root`, `user`, variables and folder."""
    env: Env | None = None
    """Environment variables for everything that runs in it. They are not secret."""
    secrets: Annotated[list[SecretName], Field(max_length=16)] | None = None
    """Secrets whose keys become variables, under those of `env`. The template's allowedSecrets must list them.
    Make one with `kubectl create secret`, or on one machine as the file SANDLOT_HOME/secrets/NAME.env."""
    credentials: Annotated[list[Credential], Field(max_length=16)] | None = None
    """Secrets that it can use but not read. Their keys become variables that hold placeholders, and the egress proxy
    puts the values into HTTPS request headers. The template's allowedCredentials and `network` must allow the hosts."""
    resources: Resources | None = None
    """Limits, at most the template's. Other limits mean a cold start, until the pool has grown for them."""
    network: Network | None = None
    """What it may reach, at most the template's. The default is nothing."""
    mcp_servers: McpServers | None = None
    """MCP servers whose tools it offers, besides the template's. One of the same name replaces the template's."""
    ttl_seconds: Lifetime | None = None
    """Delete it this long after its creation, paused or not."""
    on_expiry: Literal["delete", "pause"] | None = None
    """With pause, the end of `ttlSeconds` sets `paused` and removes `ttlSeconds`, and the sandbox is not deleted."""
    idle_seconds: Lifetime | None = None
    """Pause it once it has had no call, connection or running job for this long. The next call wakes it."""
    paused: StrictBool | None = None
    """With true, its files are saved and its pod is freed. Processes do not survive. A call sets it to false."""
    source: Annotated[Name | None, Field(alias="from")] = None
    """Another Sandbox, whose files, image, `root` and `user` this one starts with."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.source and self.snapshot:
            raise ValueError(TWO_SOURCES)
        return self

    @model_validator(mode="after")
    def _check_user(self) -> Self:
        # Only the operator knows whether its source has root.
        if problem := user_problem(self.user, self.image, root=bool(self.root or self.source or self.snapshot)):
            raise ValueError(problem)
        return self


class Snapshot(Model):
    """A sandbox's files in the store of snapshots."""

    name: str
    """The object's name. If it ends in .enc1 the object is encrypted, and the name has its key's fingerprint."""
    version: int
    """Of its format: 1 is /workspace, 2 is the changes to a whole file system, and 3 is /workspace and /home."""
    size: int
    """In bytes, compressed and not yet encrypted."""
    sha256: str
    """Of those bytes."""
    is_own: bool = True
    """False if it came from another sandbox."""


class Origin(Model):
    """What a sandbox's files belong on, and the settings that came with them."""

    template: str = DEFAULT_TEMPLATE
    """The SandboxTemplate."""
    template_image: str | None = None
    """With `root` and no `image`: the template's image at the first start. A later one is not used."""
    image: str | None = None
    """As it was named."""
    image_digest: str | None = None
    """What that name stood for at the first start. Later starts use this."""
    root: bool = False
    """Whether it runs as user 0."""
    user: str | None = None
    """The account that its commands run as."""
    env: dict[str, str] | None = None
    """A snapshot's variables. Those of `secrets` and `env` go on top."""
    workdir: str | None = None
    """The folder that commands start in."""


class PodReference(Model):
    """Where the sandbox runs."""

    name: str
    """The pod's name."""
    uid: str
    """The pod's UID."""
    address: str
    """Where its guest listens."""
    ring_key: str = "1"
    """The key in the key ring from which its guest's key comes."""


class SandboxStatus(Status):
    """What the operator has seen of the sandbox."""

    phase: str = "Pending"
    """Pending, Running, Paused or Failed. A Failed sandbox never runs again."""
    isolation: str | None = None
    """What stands between the code and the host: gvisor."""
    pod: PodReference | None = None
    """Where it runs."""
    resources: dict[str, str] | None = None
    """The limits that it was given."""
    network: Network | None = None
    """What it was granted. The egress proxy goes by this, never by the spec."""
    credentials: list[Credential] | None = None
    """The credentials that it was granted. The egress proxy goes by this too."""
    unenforced_limits: list[str] | None = None
    """Limits that nothing outside the sandbox holds: the local fleet runs without root, or its image has a VOLUME."""
    node_reachable: bool | None = None
    """True if its pod can connect to its own node, which some network plugins allow whatever the policy."""
    warm_start: bool | None = None
    """Whether its pod came from the template's pool."""
    browser: bool | None = None
    """Whether its image has a browser and a screen."""
    template_mcp_servers: list[McpServer] | None = None
    """The MCP servers that its template listed when it started."""
    mcp_servers: list[McpServer] | None = None
    """The MCP servers of the last spec that was applied."""
    applied_spec: str | None = None
    """The last spec that was applied, as JSON of up to 256 KiB. It holds while an edit cannot be applied."""
    snapshot: Snapshot | None = None
    """Its files, while it has no pod."""
    origin: Origin | None = None
    """What it runs on, and what it took from its snapshot or its source. It is kept through a pause."""
    wakes: int | None = None
    """The last of the annotation sandlot.dev/wake that has been acted on. A greater one wakes it."""


class CreateSandbox(SandboxSpec):
    """A Sandbox's spec, its name and its labels. With `credentials` and no `network`, it may reach their hosts."""

    name: Name | None = None
    """The default is a random one."""
    ttl_seconds: Lifetime | None = HTTP_TTL_SECONDS
    """Delete it this long after its creation. With null, it stays until it is deleted."""
    labels: Labels | None = None
    """To find it by: up to 64, by Kubernetes's rules. A fork has its source's unless it gives its own."""


class UpdateSandbox(Request):
    """Changes to a sandbox. A field that is left out stays as it is, and null removes it."""

    ttl_seconds: Lifetime | None = None
    """Its whole lifetime, counted from its creation."""
    idle_seconds: Lifetime | None = None
    """Pause it once it has had no call, connection or running job for this long."""
    network: Network | None = None
    """All that it may reach from now on, at most the template's. Connections that this does not allow are cut."""
    labels: LabelChanges | None = None
    """Labels to add or change. A null value removes that label."""


def default_wait(image: str | None, snapshot: str | None) -> float:
    """Seconds to wait for a new sandbox. An image's first pull, or a large restore, can take minutes."""
    return SNAPSHOT_WAIT_SECONDS if image or snapshot else START_WAIT_SECONDS


class SandboxInfo(Model):
    """A sandbox, as the gateway shows it."""

    name: str
    phase: str
    reason: str = ""
    message: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    template: str = DEFAULT_TEMPLATE
    image: str | None = None
    image_digest: str | None = None
    root: bool = False
    user: str | None = None
    snapshot: str | None = None
    """The named snapshot that it started from, which may be gone."""
    forked_from: str | None = None
    """The sandbox that it is a fork of, which may be gone."""
    isolation: str | None = None
    env: dict[str, EnvValue] = Field(default_factory=dict)
    secrets: list[str] = Field(default_factory=list)
    credentials: list[Credential] = Field(default_factory=list)
    network: Network | None = None
    resources: dict[str, str] = Field(default_factory=dict)
    unenforced_limits: list[str] = Field(default_factory=list)
    node_reachable: bool = False
    warm_start: bool | None = None
    created_at: str = ""
    ttl_seconds: int | None = None
    expires_at: str | None = None
    """When its ttlSeconds end."""
    on_expiry: str = "delete"
    """What happens then: delete or pause."""
    idle_seconds: int | None = None
    browser: bool = False
    urls: Urls = Field(default_factory=Urls)


class SandboxList(Model):
    items: list[SandboxInfo]
    next: str | None = None
    """Pass this as `after` for the next page."""
