"""Run receipts, which make an `Idempotency-Key` work across the gateway's replicas."""

from pydantic import Field

from sandlot.models.fields import Model


class StoredRefusal(Model):
    """The problem with which a run was refused."""

    status: int
    """Its HTTP status."""
    code: str
    """Its stable name."""
    detail: str
    """What happened."""


class Placed(Model):
    """Where a request's runs may have gone, among shared sandboxes."""

    attempt: int = 0
    """How often the request has been sent again. Only the latest attempt starts runs."""
    sandboxes: dict[str, str] = Field(default_factory=dict)
    """Their names, by UID."""
    reached: int = 0
    """No run with this index, or a higher one, has started."""
    lost: list[int] = Field(default_factory=list)
    """The runs that may have started in sandboxes which are gone."""


class ReceiptSpec(Model):
    """The gateway's record of a run that had an Idempotency-Key. It is internal: do not write one."""

    fingerprint: str
    """A hash of the request, to tell a retry from another use of the key."""
    sandbox: str
    """The Sandbox that the run was given."""
    result: str | None = None
    """The stored answer, once the run has ended."""
    refusal: StoredRefusal | None = None
    """The stored answer, if the run could not start."""
    shared: Placed | None = None
    """With `isolation: namespace`, in place of those three."""
