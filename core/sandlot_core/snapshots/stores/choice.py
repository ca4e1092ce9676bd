"""Which store a fleet uses. obstore and aiohttp are imported only when needed, so the local gateway starts fast."""

import os
from pathlib import Path

from sandlot.errors import SetupError
from sandlot_core.config import SNAPSHOTS_PORT, Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.snapshots.stores.absent import AbsentStore
from sandlot_core.snapshots.stores.base import SnapshotStore
from sandlot_core.snapshots.stores.folder import FolderStore


def local_store(folder: Path) -> SnapshotStore:
    given = os.environ.get("SANDLOT_SNAPSHOTS", "")
    if given.startswith(("s3://", "gs://")):
        return _bucket(given)
    if "://" in given:
        raise SetupError("SANDLOT_SNAPSHOTS must be s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or the path of a folder.")
    return FolderStore(Path(given or folder).expanduser().absolute())


def cluster_store(config: Config, ring: KeyRing) -> SnapshotStore:
    snapshots = config.snapshots
    if snapshots.url:
        return _bucket(snapshots.url, snapshots.endpoint, snapshots.region)
    if snapshots.volume:
        from sandlot_core.snapshots.stores.volume import VolumeStore

        return VolumeStore(f"http://sandlot-snapshots.{config.namespace}.svc:{SNAPSHOTS_PORT}", ring)
    return AbsentStore()


def _bucket(url: str, endpoint: str = "", region: str = "") -> SnapshotStore:
    from sandlot_core.snapshots.stores.bucket import BucketStore

    return BucketStore(url, endpoint, region)
