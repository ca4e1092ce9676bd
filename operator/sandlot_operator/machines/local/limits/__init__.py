"""Enforce CPU and memory limits with cgroups."""
