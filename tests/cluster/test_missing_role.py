"""An API server that has no role for us yet is tried again."""

import asyncio
from contextlib import aclosing

import pytest
from kubernetes.aio import config as credentials
from kubernetes.aio.client import Configuration

from sandlot_core.resources.objects import SANDBOX
from sandlot_core.store.base import Unavailable
from sandlot_core.store.kubernetes import KubernetesStore

pytestmark = pytest.mark.cluster


async def create_with(configuration, namespace):
    async with aclosing(KubernetesStore(configuration)) as store:
        await store.create(SANDBOX, SANDBOX.new(namespace, "refused", spec={}))


def test_a_server_that_knows_of_no_role_for_us_counts_as_unavailable(cluster):
    token = cluster.kubectl("create", "token", "default").stdout.strip()

    async def create():
        admin = Configuration()
        await credentials.load_kube_config(cluster.env["KUBECONFIG"], client_configuration=admin)
        nobody = Configuration(admin.host, api_key={"BearerToken": f"Bearer {token}"}, ssl_ca_cert=admin.ssl_ca_cert)
        await create_with(nobody, cluster.namespace)

    with pytest.raises(Unavailable, match='cannot create resource "sandboxes"'):
        asyncio.run(create())
