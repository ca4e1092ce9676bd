"""Run receipts, which make an `Idempotency-Key` work across the gateway's replicas."""

from sandlot.models.fields import Model


class StoredRefusal(Model):
    """The problem with which a run was refused."""

    status: int
    """Its HTTP status."""
    code: str
    """Its stable name."""
    detail: str
    """What happened."""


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
    shared: dict[str, str] | None = None
    """With `isolation: namespace`, in place of those three: by UID, the Sandboxes that its runs may have gone to."""
    reached: int | None = None
    """No run with this index, or a higher one, has started."""
    attempt: int | None = None
    """How often the request has been sent again. Only the latest attempt starts runs."""
