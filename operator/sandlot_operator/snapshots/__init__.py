"""Save and restore sandboxes' files."""
