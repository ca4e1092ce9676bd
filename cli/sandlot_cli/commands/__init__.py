"""The client commands, one to a module."""
