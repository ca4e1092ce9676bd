"""Warm pools: machines that are started before a Sandbox needs them."""
