pytest_plugins = ["support.cluster", "support.home", "support.gateway"]
