"""Compare the network and credentials that a sandbox asks for with what it has, or with what its template allows."""

from collections.abc import Sequence

from sandlot.models.credentials import AllowedCredential, Credential
from sandlot.models.hosts import Hosts, covers
from sandlot.models.sandboxes import Network


def chart_source(template: str) -> str:
    """Where a cluster's admin changes a template."""
    return f"that SandboxTemplate, or under templates.{template} in the chart's values"


def excess(wanted: Network | None, ceiling: Network) -> str | None:
    """The first thing that is wanted beyond the ceiling."""
    if wanted and wanted.packages and not ceiling.packages:
        return "network.packages is true"
    beyond = (entry for entry in (wanted.allow if wanted else ()) if not covers(ceiling.allow, Hosts.parse(entry)))
    return next((f'network.allow has "{entry}"' for entry in beyond), None)


def hosts_for(secret: str, entries: Sequence[Credential | AllowedCredential] | None) -> list[str]:
    return [host for entry in entries or () if entry.secret in ("*", secret) for host in entry.hosts]


def excess_host(wanted: Credential, ceiling: Sequence[Credential | AllowedCredential] | None) -> str | None:
    """The first of its hosts that the ceiling does not let its Secret go to."""
    allowed = hosts_for(wanted.secret, ceiling)
    return next((host for host in wanted.hosts if not covers(allowed, Hosts.parse(host).for_tls())), None)


def network_refusal(wanted: Network | None, ceiling: Network, template: str, source: str) -> str | None:
    """What to tell one who wants more than the template allows. `source` is where that template is changed."""
    if not (asked := excess(wanted, ceiling)):
        return None
    offer = ", ".join([*ceiling.allow, *(["packages"] if ceiling.packages else [])])
    # Released versions of `sandlot.cua` read the ceiling from the end of this message.
    allows = f'Template "{template}" allows {f"only {offer}" if offer else "no network"}.'
    return f"{asked}. To allow that, set spec.network in {source}. {allows}"
