"""Turn a Sandbox's `secrets` into variables, if its template allows them. No message here holds a value."""

from collections.abc import Sequence

from sandlot.models.fields import check_env
from sandlot_core.resources.causes import Cause
from sandlot_operator.machines.base import Machines, Shape
from sandlot_operator.statuses import ReconcileError


async def secret_variables(machines: Machines, namespace: str, names: Sequence[str], shape: Shape) -> dict[str, str]:
    """A later Secret's variable replaces an earlier one's."""
    allowed = shape.spec.allowed_secrets or []
    # Before anything is read, so that a refusal does not tell whether the Secret exists.
    if "*" not in allowed and (refused := next((name for name in names if name not in allowed), None)):
        offer = f"only {', '.join(allowed)}" if allowed else "none"
        message = f'secrets has "{refused}", and template "{shape.template}" allows {offer} in allowedSecrets.'
        raise ReconcileError(Cause.EXCEEDS_TEMPLATE, message, final=True)
    variables: dict[str, str] = {}
    for name in names:
        entries = await machines.secret(namespace, name)
        try:
            variables |= check_env({key: value.decode() for key, value in entries.items()})
        except ValueError as error:
            why = "a value is not UTF-8 text" if isinstance(error, UnicodeError) else error
            raise ReconcileError(
                Cause.SECRET_UNUSABLE, f'the Secret "{name}" cannot become variables: {why}.'
            ) from None
    return variables
