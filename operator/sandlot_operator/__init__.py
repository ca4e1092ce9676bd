"""Reconcilers: they make sandboxes, pools and runs match their resources."""
