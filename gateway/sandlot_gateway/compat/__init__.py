"""Other products' HTTP APIs, translated to ours."""
