"""Typed Python values as bytes, in both directions, with no pickle. Reading them runs no code that the sender chose."""
