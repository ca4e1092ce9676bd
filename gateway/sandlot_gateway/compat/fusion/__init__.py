"""SandboxFusion's `POST /run_code`, which verl calls. `route.py` is the way in."""
