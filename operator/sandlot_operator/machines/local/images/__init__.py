"""Build the root file systems of the built-in templates."""
