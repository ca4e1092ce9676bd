"""The options that describe a new sandbox, for every command that makes one."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from sandlot_cli.options import arguments

F = TypeVar("F", bound=Callable[..., Any])


def _size(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """Here 512m is what it is to `docker run`. To Kubernetes it is half a byte, so a request refuses it."""
    return text and re.sub(r"^\s*([0-9.]{1,8})\s*m\s*$", r"\1Mi", text)


def _credentials(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[dict[str, Any], ...]:
    pairs = [text.partition("=")[::2] for text in given]
    if not all(secret.strip() and hosts.strip(", ") for secret, hosts in pairs):
        raise click.BadParameter("write the Secret's name and its hosts, such as github=github.com,api.github.com")
    return tuple({"secret": secret.strip(), "hosts": hosts.replace(",", " ").split()} for secret, hosts in pairs)


_TEMPLATE = click.option("-t", "--template", metavar="NAME", help="Such as python, dev or browser.  [default: python]")
_ORIGIN = [
    click.option("--image", metavar="IMAGE", help="Any Linux OCI image, such as python:3.12-slim."),
    click.option("--root", is_flag=True, help="Run as root inside gVisor, with a file system that it can change."),
    click.option("--snapshot", metavar="NAME", help="Start from a named snapshot, with its template and image."),
]
_NETWORK = [
    click.option(
        "--allow", metavar="HOST[:PORT]", multiple=True, help="A host that it may reach, or '*'. It can be repeated."
    ),
    click.option("--packages", is_flag=True, help="Let it install from the package indexes."),
]
_LIMITS = [
    click.option("--cpu", metavar="CORES", help="Such as 0.5, 500m or 2."),
    click.option("--memory", metavar="SIZE", callback=_size, help="Such as 512Mi or 1GB."),
    click.option("--disk", metavar="SIZE", callback=_size, help="Such as 512Mi or 1GB."),
]
_ALLOWANCES = [
    arguments.env,
    click.option(
        "--secret",
        "secrets",
        metavar="NAME",
        multiple=True,
        help="A Secret whose keys become variables: the file SANDLOT_HOME/secrets/NAME.env, or on a cluster "
        "one from `kubectl create secret`.",
    ),
    click.option(
        "--credential",
        "credentials",
        metavar="NAME=HOST,...",
        multiple=True,
        callback=_credentials,
        help="A Secret that it can send to those hosts over HTTPS, but not read. It may then reach them.",
    ),
    *_NETWORK,
    *_LIMITS,
]
isolation = click.option(
    "--isolation",
    type=click.Choice(["sandbox", "namespace"], case_sensitive=False),
    help="A fresh sandbox, or namespaces in a shared one, which is much faster and has no network.  [default: sandbox]",
)


def settings(command: F) -> F:
    """What it runs on, and what it may use."""
    return _with([_TEMPLATE, *_ORIGIN, *_ALLOWANCES], command)


def run_settings(command: F) -> F:
    """Those of them that a batch takes."""
    return _with([_TEMPLATE, *_ORIGIN, arguments.env, *_NETWORK, *_LIMITS], command)


def allowances(command: F) -> F:
    """The same, for a command that chooses the image itself."""
    return _with([_TEMPLATE, *_ALLOWANCES], command)


def network(command: F) -> F:
    return _with([*_NETWORK], command)


def network_of(options: dict[str, Any]) -> dict[str, Any] | None:
    hosts = [host for credential in options.get("credentials", ()) for host in credential["hosts"]]
    allow, packages = list(dict.fromkeys([*options["allow"], *hosts])), options["packages"]
    return {"allow": allow, "packages": packages} if allow or packages else None


def _with(options: list[Callable[[F], F]], command: F) -> F:
    for option in reversed(options):
        command = option(command)
    return command


def lifetime(default_ttl: str) -> Callable[[F], F]:
    """Its name, and when it is paused or deleted."""
    name = click.option("--name", help="The default is a random one.")
    ttl = click.option(
        "--ttl",
        type=arguments.Duration(0, whole=True),
        help=f"Delete it after this long, such as 2h; 0 for never.  [default: {default_ttl}]",
    )
    idle = click.option(
        "--idle", type=arguments.Duration(1, whole=True), help="Pause it after this long with no use, such as 10m."
    )
    return lambda command: name(ttl(idle(command)))


def for_create(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as arguments of `Sandbox.create`."""
    wanted = {
        "template": options["template"],
        "image": options.get("image"),
        "root": options.get("root"),
        "user": options.get("user"),
        "snapshot": options.get("snapshot"),
        "name": options.get("name"),
        "labels": options.get("labels"),
        "env": options["env"],
        "secrets": list(options.get("secrets", ())),
        "credentials": list(options.get("credentials", ())),
        "resources": {limit: options[limit] for limit in ("cpu", "memory", "disk") if options[limit]},
        "network": network_of(options),
        "on_expiry": options.get("on_expiry"),
        "idle_seconds": options.get("idle"),
    }
    ttl = {} if options.get("ttl") is None else {"ttl_seconds": options["ttl"] or None}
    return {name: value for name, value in wanted.items() if value} | ttl


def for_run(options: dict[str, Any]) -> Any:
    """The options that were given, as those of `sandlot.run`."""
    return for_create(options) | {"isolation": options["isolation"]}
