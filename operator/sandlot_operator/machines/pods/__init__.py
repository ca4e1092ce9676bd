"""The cluster fleet: sandboxes as pods."""
