"""What a build does, with every variable replaced by its value."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Run:
    command: list[str]
    env: dict[str, str]
    cwd: str
    user: str | None
    script: str | None = None
    """A heredoc that starts with `#!`. It is saved as a program, whose path completes the command."""


@dataclass(frozen=True)
class Copy:
    sources: list[str]
    """Paths or patterns in the context, or in `image`."""
    heredocs: dict[str, str]
    destination: str
    """An absolute path. If it ends in a slash, it is a folder."""
    owner: str | None = None
    mode: str | None = None
    """As --chmod gives it."""
    unpacks: bool = False
    image: str | None = None
    """As --from gives it."""


@dataclass(frozen=True)
class MakeFolder:
    path: str
    owner: str | None


Action = Run | Copy | MakeFolder


@dataclass(frozen=True)
class Step:
    place: str
    """The file, the line and the instruction's name, for an error."""
    text: str
    action: Action | None = None
    remark: str | None = None


@dataclass(frozen=True)
class Base:
    """What only a running sandbox can tell of the image that FROM names."""

    env: dict[str, str]
    workdir: str
    machine: str
    """As `uname -m` prints it."""


@dataclass
class Plan:
    image: str = ""
    steps: list[Step] = field(default_factory=list)
    """The first is FROM."""
    env: dict[str, str] = field(default_factory=dict)
    workdir: str | None = None
    user: str | None = None
    """The last USER. A snapshot does not keep this, the ENTRYPOINT or the CMD."""
    entrypoint: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
