"""Calls into a sandbox, and the Results that they give."""
