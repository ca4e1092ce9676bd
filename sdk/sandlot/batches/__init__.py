"""Run programs that name no sandbox, each apart from the others."""
