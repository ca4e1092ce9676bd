pytest_plugins = [
    "support.fixtures.cluster",
    "support.fixtures.home",
    "support.fixtures.other_python",
    "support.fixtures.gateway",
    "support.fixtures.browser",
    "support.fixtures.console",
    "support.fixtures.world",
    "support.fixtures.download_target",
    "support.fixtures.s3",
    "support.fixtures.server_log",
    "support.fixtures.signals",
    "support.thorough",
]
