"""Sandlot's speed, measured beside the alternatives. `benchmarks/run` is the entry point."""
