pytest_plugins = [
    "support.cluster",
    "support.home",
    "support.other_python",
    "support.gateway",
    "support.browser",
    "support.console",
    "support.world",
    "support.download_target",
    "support.s3",
    "support.server_log",
    "support.signals",
    "support.thorough",
]
