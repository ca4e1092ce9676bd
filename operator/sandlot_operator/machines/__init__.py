"""Start and stop sandboxes: as pods, or with runsc on this machine."""
