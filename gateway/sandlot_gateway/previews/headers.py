"""Translate a preview's headers, between the browser's address and the server's, which is http://localhost:PORT/."""

import re
from dataclasses import dataclass

from sandlot_gateway.forwarding.relay import Headers

_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"trailer", b"upgrade"}
# What a load balancer in front says about the address would contradict what we say.
_FORWARDED = {b"x-forwarded-" + name for name in (b"prefix", b"host", b"proto", b"port", b"scheme", b"ssl", b"server")}
_NOT_INWARD = _HOP_BY_HOP | _FORWARDED | {b"forwarded", b"host", b"expect", b"e2b-traffic-access-token"}
_NOT_OUTWARD = _HOP_BY_HOP | {b"transfer-encoding", b"date", b"referrer-policy", b"origin-agent-cluster"}
# The ticket is in the URL, so no other site may get a Referer. Requests for absolute paths need one.
_REFERRER_POLICY = (b"referrer-policy", b"same-origin")
# Without it, pages of sibling hosts could share an origin by setting document.domain.
_OWN_AGENT_CLUSTER = (b"origin-agent-cluster", b"?1")
_ABSOLUTE_URL = re.compile(rb"(?:https?:)?//([^/?#]*)(.*)", re.IGNORECASE)
_LOOPBACK = (b"localhost", b"127.0.0.1", b"[::1]", b"0.0.0.0", b"[::]", b"sandbox")
_LINK_TARGET = re.compile(rb"(?<=<)[^<>]*(?=>)")
_REFRESH_TARGET = re.compile(rb"([\d.]*\s*[;,]\s*(?:url\s*=\s*)?['\"]?)(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class PreviewHeaders:
    scheme: bytes
    public_host: bytes
    prefix: bytes
    """/p/TICKET, or empty for a preview that has its own host."""
    port: int

    @property
    def local_host(self) -> bytes:
        return b"localhost:%d" % self.port

    def inward(self, headers: Headers) -> Headers:
        """The server sees a visit to localhost, which is all that most development servers accept."""
        scheme, host, kept = self.scheme, self.public_host, []
        for name, value in headers:
            if name == b"origin" and self._public_path(value) == b"":
                # Some frameworks compare Origin with Host, and others with the forwarded address, so all three agree.
                scheme, host, value = b"http", self.local_host, b"http://" + self.local_host
            elif name in (b"referer", b"destination") and (path := self._public_path(value)) is not None:
                if not self._is_prefixed(path):
                    continue  # It may hold the ticket of another preview.
                value = b"http://" + self.local_host + path.removeprefix(self.prefix)
            if name not in _NOT_INWARD:
                kept.append((name, value))
        prefix = [(b"x-forwarded-prefix", self.prefix)] if self.prefix else []
        return [*prefix, (b"x-forwarded-host", host), (b"x-forwarded-proto", scheme), *kept]

    def outward(self, status: int, headers: Headers) -> Headers:
        headers = [(name, value) for name, value in headers if not _CONTROL.search(value)]
        is_unsized = status in (204, 304) or any(name == b"transfer-encoding" for name, _ in headers)
        dropped = _NOT_OUTWARD | {b"content-length"} if is_unsized else _NOT_OUTWARD
        kept = [
            (name, value) for name, value in headers if name not in dropped and not self._affects_others(name, value)
        ]
        return [_REFERRER_POLICY, _OWN_AGENT_CLUSTER, *((name, self._value(name, value)) for name, value in kept)]

    def _affects_others(self, name: bytes, value: bytes) -> bool:
        """A service worker can take over its whole origin, and cookies are cleared for a whole site."""
        if self.prefix:
            return name == b"service-worker-allowed"
        return name == b"clear-site-data" and (b"cookies" in value.lower() or b"*" in value)

    def _value(self, name: bytes, value: bytes) -> bytes:
        match name:
            case b"location" | b"content-location":
                return self._url(value)
            case b"link":
                return _LINK_TARGET.sub(lambda target: self._url(target[0]), value)
            case b"refresh" if parts := _REFRESH_TARGET.fullmatch(value):
                return parts[1] + self._url(parts[2])
            case b"set-cookie":
                return self._cookie(value)
        return value

    def _url(self, url: bytes) -> bytes:
        """One of the server's own goes under the prefix. Relative ones, and other sites', stay as they are."""
        if parts := _ABSOLUTE_URL.fullmatch(url):
            own = (self.public_host.lower(), *(b"%s:%d" % (name, self.port) for name in _LOOPBACK))
            if parts[1].lower() not in own:
                return url
            url = b"/" + parts[2].removeprefix(b"/")
            if not self.prefix:
                return b"%s://%s%s" % (self.scheme, self.public_host, url)
        return self.prefix + url if url.startswith(b"/") and not self._is_prefixed(url) else url

    def _cookie(self, cookie: bytes) -> bytes:
        """A Domain would be refused, or shared with other previews. A Path outside the prefix would never match."""
        pair, *attributes = cookie.split(b";")
        kept = [pair]
        for attribute in attributes:
            name, _, value = (part.strip() for part in attribute.partition(b"="))
            # A browser takes a __Host- cookie only with Path=/.
            if name.lower() == b"path" and not pair.lower().startswith(b"__host-"):
                kept.append(b" Path=" + self._url(value))
            elif name.lower() != b"domain":
                kept.append(attribute)
        return b";".join(kept)

    def _public_path(self, url: bytes) -> bytes | None:
        """What follows the host, if that is the previews' own."""
        parts = _ABSOLUTE_URL.fullmatch(url)
        return parts[2] if parts and parts[1].lower() == self.public_host.lower() else None

    def _is_prefixed(self, path: bytes) -> bool:
        return path.startswith(self.prefix) and path[len(self.prefix) :][:1] in b"/?#"
