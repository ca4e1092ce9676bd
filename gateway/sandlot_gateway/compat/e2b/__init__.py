"""E2B's API and its in-sandbox API, under /e2b. `gate.py` is the way in."""
