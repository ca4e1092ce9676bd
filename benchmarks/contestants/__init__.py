"""The ways of running code that are compared."""
