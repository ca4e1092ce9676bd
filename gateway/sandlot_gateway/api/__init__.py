"""The routes under /api/v1. Each parses, calls one operation and shapes the reply."""
