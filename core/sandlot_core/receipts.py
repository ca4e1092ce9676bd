"""Run receipts, which make an `Idempotency-Key` hold across the gateway's replicas."""

from sandlot.models.fields import Model


class ReceiptSpec(Model):
    """The gateway's record of a run that had an Idempotency-Key. It is internal: do not write one."""

    fingerprint: str
    """A hash of the request, to tell a retry from another use of the key."""
    sandbox: str
    """The Sandbox that the run was given."""
    result: str | None = None
    """The stored answer, once the run has ended."""
