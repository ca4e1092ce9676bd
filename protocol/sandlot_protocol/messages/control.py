"""What the operator tells and asks a guest."""

from typing import Annotated

from sandlot_protocol.messages.base import Between, Done, Download, IfMalformed, Message, Request, Upload


class Layout(Message):
    """For a guest that runs from the toolkit."""

    root: bool
    is_prepared: bool
    """Whether the image is the template's own."""
    volumes: dict[str, str]
    """For each folder that the guest is to make writable, where the volume for its files is mounted."""
    wait_for: str | None = None
    """A file that appears once another container has filled the writable folders."""


class Settings(Message):
    """What a guest starts with, in the variable SANDLOT_GUEST."""

    key: str
    listen: str | int
    """The path of a Unix socket, or a TCP port."""
    cpus: int
    memory: int
    disk: int
    processes: int
    preload: list[str]
    user: int | None = None
    """The user to become, for a guest that starts as root only to make its socket and cover /proc/meminfo."""
    layout: Layout | None = None
    account: str | None = None
    """The sandbox's `user`."""
    is_shared: bool = False
    """Whether it serves runs with `isolation: namespace`, and nothing else."""


class Description(Message):
    gvisor: Annotated[bool, IfMalformed(False)]
    browser: Annotated[bool, IfMalformed(False)]
    preload_problem: Annotated[str | None, IfMalformed("its error cannot be read.")] = None
    has_image_volumes: Annotated[bool, IfMalformed(True)] = False
    """Whether the container runtime gave it folders on the node whose size nothing limits."""
    has_account: Annotated[bool, IfMalformed(False)] = False
    """Whether it has acted on `Settings.account`, which an older guest ignores."""
    may_make_namespaces: Annotated[bool | None, IfMalformed(False)] = None
    """None unless it has acted on `Settings.is_shared`."""
    has_authority: Annotated[bool, IfMalformed(False)] = False
    """Whether it has acted on `Configure.authority`."""


class Describe(Request[Description], op="describe"):
    """The guest answers once it is ready for a run."""


class ProxyAccess(Message):
    address: str
    credential: str
    direct: list[str]
    """The address ranges that the sandbox reaches without the proxy."""


class Configure(Request[Description], op="configure"):
    """Apply a Sandbox's spec. This also thaws the guest."""

    env: dict[str, str]
    proxy: ProxyAccess
    mcp_servers: list[str]
    workdir: str | None = None
    """The folder that commands start in, in place of the image's."""
    authority: str | None = None
    """In PEM form, the CA with which the proxy answers for the hosts of the sandbox's credentials."""


class IdleTime(Message):
    seconds: Annotated[float, Between(0, 2**40), IfMalformed(0)]


class GetIdleTime(Request[IdleTime], op="idleness"):
    limit: float | None = None
    """A shared sandbox that has been idle for this long takes no more runs, since it will now be deleted."""


class Save(Download, op="save"):
    """The body is a snapshot of /workspace, with `user` of /home too, or with `root` of all that has changed."""

    freeze: bool
    """Whether nothing may change from now until the guest is thawed."""
    if_idle_for: float | None = None
    """Refuse with `busy` unless the sandbox has been idle for this many seconds."""


class Thaw(Request[Done], op="thaw"):
    pass


class Restore(Upload, op="restore"):
    version: int
    is_own: bool
    """Whether it is this sandbox's own snapshot, and not that of one which it was forked from."""
    is_on_other_image: bool = False
    """Whether it was saved on another image, so that a file which it lacks may not have been deleted."""


class Shutdown(Request[Done], op="exit"):
    """The guest exits with no reply. SIGTERM does not end it, since its files may still have to be saved."""


ControlRequest = Describe | Configure | GetIdleTime | Save | Thaw | Restore | Shutdown
