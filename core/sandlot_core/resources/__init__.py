"""Kubernetes resources: their kinds, their CRDs, and what they store."""
