"""Snapshots in an S3-compatible or Google Cloud Storage bucket, at PREFIX/NAMESPACE/NAME.

obstore finds the credentials: a key in the environment, or else the identity that the cloud gives this process.
"""

import asyncio
import logging
import os
import re
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import obstore
from obstore.exceptions import BaseError
from obstore.store import GCSStore, S3Store

from sandlot.errors import SetupError
from sandlot_core.snapshots.stores.base import NotStored, SnapshotStore, StoreFailed
from sandlot_core.snapshots.stores.names import is_name, path_of
from sandlot_core.snapshots.stores.relay import relay

if TYPE_CHECKING:
    from obstore.store import ClientConfig, GCSConfig, RetryConfig, S3Config

# Both take 10,000 parts, so a snapshot may have 78 GiB.
_PART_BYTES = 8 * 1024 * 1024
_PARTS_AT_ONCE = 2
_CHUNK_BYTES = 1024 * 1024
_ANSWER_SECONDS = 20
# `timeout` covers a whole download and cannot be turned off. `read_timeout` covers the sending of one part.
_CLIENT: "ClientConfig" = {"connect_timeout": "5s", "read_timeout": "60s", "timeout": "365d"}
_RETRY: "RetryConfig" = {
    "max_retries": 4,
    "retry_timeout": timedelta(seconds=10),
    "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=2), "base": 2},
}
_ENDPOINT_VARIABLES = {"s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"), "gs": ("GOOGLE_BASE_URL",)}
# AWS answers with a redirect that has no Location, and obstore drops its body. Other stores refuse the signature.
_WRONG_REGION = re.compile(
    r"redirect without LOCATION|IllegalLocationConstraintException|<Code>InvalidRegion|the region ('[^']*' )?is wrong"
)
_log = logging.getLogger(__name__)


class BucketStore(SnapshotStore):
    def __init__(self, url: str, endpoint: str = "", region: str = "") -> None:
        if not (parts := re.fullmatch(r"(s3|gs)://([\w.-]+)(?:/([^?#]*))?", url)):
            raise SetupError("The address of the store of snapshots must be s3://BUCKET/PREFIX or gs://BUCKET/PREFIX.")
        scheme, name, prefix = parts[1], parts[2], (parts[3] or "").strip("/") or None
        endpoint = endpoint or next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES[scheme])), "")
        if endpoint and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", endpoint):
            raise SetupError("The endpoint of the store of snapshots must have the form https://HOST[:PORT].")
        client: ClientConfig = {**_CLIENT, "allow_http": endpoint.startswith("http://")}
        self._bucket: GCSStore | S3Store
        try:
            if scheme == "gs":
                google: GCSConfig = {"base_url": endpoint.rstrip("/")} if endpoint else {}
                self._bucket = GCSStore(name, prefix=prefix, config=google, client_options=client, retry_config=_RETRY)
            else:
                aws = _s3_config(endpoint, region)
                self._bucket = S3Store(name, prefix=prefix, config=aws, client_options=client, retry_config=_RETRY)
        except (BaseError, ValueError) as error:
            raise SetupError(f"Cannot use {url} for snapshots: {_without_secrets(error)}") from None

    async def put(self, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> None:
        path = path_of(namespace, name)

        async def upload(body: AsyncIterator[bytes]) -> None:
            async with _translating_errors(seconds=None):
                await obstore.put_async(
                    self._bucket, path, body, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE
                )

        await relay(chunks, upload)

    async def get(self, namespace: str, name: str) -> AsyncGenerator[bytes, None]:
        async with _translating_errors(name):
            stream = (await obstore.get_async(self._bucket, path_of(namespace, name))).stream(_CHUNK_BYTES)
        while True:
            async with _translating_errors():
                chunk = await anext(stream, None)
            if chunk is None:
                return
            yield bytes(chunk)

    async def delete(self, namespace: str, name: str) -> None:
        with suppress(NotStored):
            async with _translating_errors(name):
                await obstore.delete_async(self._bucket, path_of(namespace, name))

    async def sizes(self, namespace: str) -> dict[str, int]:
        pages = obstore.list(self._bucket, path_of(namespace))
        found: dict[str, int] = {}
        while True:
            async with _translating_errors():
                page = await anext(pages, None)
            if page is None:
                return {name: size for name, size in found.items() if is_name(name)}
            found |= {entry["path"].removeprefix(f"{namespace}/"): entry["size"] for entry in page}


def _s3_config(endpoint: str, region: str) -> "S3Config":
    # Some S3-compatible stores cannot delete in bulk.
    config: S3Config = {"disable_bulk_delete": True}
    if endpoint:
        config["endpoint"] = endpoint
    if region:
        config["region"] = region
    return config


@asynccontextmanager
async def _translating_errors(name: str = "", *, seconds: float | None = _ANSWER_SECONDS) -> AsyncIterator[None]:
    """obstore's errors quote the reply, and S3's replies quote key ids and session tokens. So only a code is kept."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (BaseError, OSError, ValueError) as error:
        found = re.search(r"<Code>(\w{1,64})</Code>|status code: (\d{3})(?!.*<Code>)", str(error), re.DOTALL)
        code = found and (found[1] or f"HTTP {found[2]}")
        # A missing bucket is a wrong setting, and says nothing about the snapshot.
        if name and isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
            raise NotStored(f'The store has no snapshot "{name}".') from None
        _log.warning("The store of snapshots failed: %s", _without_secrets(error))
        raise StoreFailed(_explanation(str(error), code)) from None


def _explanation(error: str, code: str | None) -> str:
    if _WRONG_REGION.search(error):
        right = re.search(r"(?:<Region>|expecting ')([\w-]{1,32})[<']", error)
        return (
            "The store of snapshots is set to the wrong region. An admin must set the chart's snapshots.region, or "
            f"AWS_REGION on one machine, to {right[1] if right else 'the region of the bucket'}."
        )
    if "Error performing token request" in error:
        return (
            f"Google gave no token for the store of snapshots{f' ({code})' if code else ''}. "
            "An admin must set up workload identity, or give a service account's key."
        )
    return f"The store of snapshots {f'refused the request: {code}' if code else 'does not answer'}."


def _without_secrets(error: Exception) -> str:
    """What comes before the reply's body, less the queries of URLs."""
    text = re.split(r"<|(?<=status code: \d{3})", str(error), maxsplit=1)[0]
    return " ".join(re.sub(r"\?\S+", "", text.partition("\n\nDebug source")[0]).split()) or type(error).__name__
