"""The local fleet: sandboxes that runsc runs on this machine."""
