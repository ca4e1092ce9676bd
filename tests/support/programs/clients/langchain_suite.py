"""LangChain's standard tests for a sandbox, on `langchain-e2b`. Run it as a program: it starts its own pytest."""

import sys

import pytest
from e2b import Sandbox
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestThroughE2b(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with Sandbox.create("python", timeout=1800) as sandbox:
            yield E2BSandbox(sandbox=sandbox)


if __name__ == "__main__":
    options = ["-q", "--tb=short", "--noconftest", "--config-file=/dev/null", "--rootdir=.", "--asyncio-mode=auto"]
    sys.exit(pytest.main([__file__, *options]))
