"""Open the TLS of a tunnel to a host that gets credentials: verify the host, and answer the sandbox in its name."""

import os
import ssl
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from sandlot.models.hosts import Hosts, covers
from sandlot.models.sandboxes import SandboxStatus
from sandlot_core import audit
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.credentials import placeholder
from sandlot_core.resources.objects import Key
from sandlot_core.store.tenant_secrets import SecretReader
from sandlot_proxy.credentials.conversation import Conversation
from sandlot_proxy.credentials.secret_cache import SecretCache
from sandlot_proxy.credentials.substitution import Substitution, Value
from sandlot_proxy.destinations import Destination
from sandlot_proxy.exchange import ESTABLISHED, Denial, Peer
from sandlot_proxy.trust import trusting


@dataclass(frozen=True)
class Grant:
    """The Secrets that one sandbox may send to one host."""

    sandbox: Key
    uid: str
    ring_key: str
    destination: Destination
    secrets: list[str]


def secrets_for(destination: Destination, status: SandboxStatus) -> list[str]:
    wanted = Hosts(destination.host, frozenset({destination.port})).for_tls()
    return [each.secret for each in status.credentials or () if wanted.ports and covers(each.hosts, wanted)]


class Credentials:
    def __init__(self, ring: KeyRing, read: SecretReader, certificates: str, setting: str) -> None:
        """`certificates` are trusted beside the public ones. `setting` is where they came from."""
        self._ring = ring
        self._secrets = SecretCache(read)
        self._setting = setting
        # The public ones are slow to load, so only a fault in the admin's is looked for now.
        self._trust = cache(partial(trusting, certificates, setting))
        if certificates:
            self._trust()

    async def serve(self, client: Peer, server: Peer, grant: Grant) -> None:
        host, namespace = grant.destination.host, grant.sandbox.namespace
        latest: tuple[object, Substitution] | None = None

        async def substitution() -> Substitution:
            nonlocal latest
            secrets = {name: await self._secrets.get(namespace, name) for name in grant.secrets}
            if not latest or latest[0] != secrets:
                latest = secrets, _substitution(grant.uid, secrets)
            return latest[1]

        def record(used: set[str]) -> None:
            names = {"tenant": namespace, "sandbox": grant.sandbox.name}
            audit.record("credential", **names, destination=f"{host}:{grant.destination.port}", secrets=sorted(used))

        try:
            await self._verify(server, grant.destination)
            await substitution()  # Before TLS, a refusal also reaches the run's Result.
            if client.http.trailing_data[0]:
                raise Denial(400, f"Wait for the reply to CONNECT before starting TLS with {grant.destination}.")
            context = _server_context(self._ring.authority_seed(namespace, grant.uid, grant.ring_key), host)
            await client.send(ESTABLISHED)
            await client.start_tls(context)
            await Conversation(client, server, grant.destination, substitution, record).run()
        finally:
            server.writer.transport.abort()

    async def _verify(self, server: Peer, destination: Destination) -> None:
        try:
            await server.start_tls(self._trust(), destination.host)
        except ssl.SSLCertVerificationError as error:
            why = f"its certificate is not valid: {error.verify_message.rstrip('.')}"
            remedy = f"If a private CA signed it, an admin can add that with {self._setting}."
            message = f"{destination} gets no credential, since {why}. {remedy}"
            raise Denial(403, message, host=str(destination)) from None
        except OSError:
            raise Denial(502, f"{destination} gets credentials only over TLS, and its TLS handshake failed.") from None


def _substitution(uid: str, secrets: dict[str, dict[str, bytes]]) -> Substitution:
    return Substitution(
        {
            placeholder(uid, name, key).encode(): Value(name, value)
            for name, entries in secrets.items()
            for key, value in entries.items()
        }
    )


@lru_cache(maxsize=1024)
def _server_context(seed: str, host: str) -> ssl.SSLContext:
    from sandlot_core.authority import Authority  # cryptography is slow to import.

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:  # `ssl` reads keys only from files.
        file.write(Authority(seed).issue(host))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
