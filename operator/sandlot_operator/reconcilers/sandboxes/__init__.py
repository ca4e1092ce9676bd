"""The Sandbox reconciler, and the steps of a sandbox's life cycle."""
