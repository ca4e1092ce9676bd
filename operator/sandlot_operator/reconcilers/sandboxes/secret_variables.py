"""Turn a Sandbox's `secrets` and `credentials` into variables, if its template allows. No message holds a value."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandlot.models.credentials import Credential
from sandlot.models.fields import check_env
from sandlot.models.sandboxes import SandboxSpec
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.ceilings import excess_host, hosts_for
from sandlot_core.resources.credentials import header_values, placeholder
from sandlot_core.resources.objects import Object, namespace_of, uid_of
from sandlot_core.store.tenant_secrets import SecretError
from sandlot_operator.machines.base import Machines, Shape
from sandlot_operator.statuses import ReconcileError


async def secret_variables(machines: Machines, sandbox: Object, spec: SandboxSpec, shape: Shape) -> dict[str, str]:
    """A later Secret's variable replaces an earlier one's, and a placeholder replaces a value."""
    # Before anything is read, so that a refusal does not tell whether the Secret exists.
    for name in spec.secrets or ():
        _check_secret(name, shape)
    for credential in spec.credentials or ():
        _check_credential(credential, shape)
    variables: dict[str, str] = {}
    for name in spec.secrets or ():
        with _reading(name, "variables"):
            entries = await machines.secret(namespace_of(sandbox), name)
            variables |= check_env({key: value.decode() for key, value in entries.items()})
    for name in (credential.secret for credential in spec.credentials or ()):
        with _reading(name, "a credential"):
            entries = header_values(await machines.secret(namespace_of(sandbox), name))
            variables |= check_env({key: placeholder(uid_of(sandbox), name, key) for key in entries})
    return variables


def _check_secret(name: str, shape: Shape) -> None:
    allowed = shape.spec.allowed_secrets or []
    if "*" not in allowed and name not in allowed:
        offer = f"only {', '.join(allowed)}" if allowed else "none"
        message = f'secrets has "{name}", and template "{shape.template}" allows {offer} in allowedSecrets.'
        raise ReconcileError(Cause.EXCEEDS_TEMPLATE, message, final=True)


def _check_credential(credential: Credential, shape: Shape) -> None:
    if refused := excess_host(credential, shape.spec.allowed_credentials):
        allowed = hosts_for(credential.secret, shape.spec.allowed_credentials)
        offer = f"only to {', '.join(allowed)}" if allowed else "to no host"
        asked = f'credentials sends "{credential.secret}" to {refused}, and template "{shape.template}" lets it go'
        remedy = f"To allow that, set spec.allowedCredentials in {shape.source}."
        raise ReconcileError(Cause.EXCEEDS_TEMPLATE, f"{asked} {offer}. {remedy}", final=True)


@contextmanager
def _reading(name: str, purpose: str) -> Iterator[None]:
    try:
        yield
    except SecretError as error:
        raise ReconcileError(error.cause, str(error)) from None
    except ValueError as error:
        why = "a value is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise ReconcileError(Cause.SECRET_UNUSABLE, f'the Secret "{name}" cannot become {purpose}: {why}.') from None
