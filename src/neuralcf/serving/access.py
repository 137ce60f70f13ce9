"""Who may call the server, and who may see users' ids."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from neuralcf.serving.encoding import EncodedResponse, encode_error

Headers = Mapping[bytes, bytes]
"""A request's headers, by their names in lower case."""

_PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via")
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:]+?)\.?)(?::\d*)?")


@dataclass(frozen=True)
class AccessPolicy:
    """Who may call the server."""

    api_key: bytes | None
    loopback_host: str | None
    """The host name that a server on loopback was given, or None if other machines can reach the server."""
    page: bool
    """Whether the server has the page, and all else that shows the ids of users."""
    page_through_proxy: bool
    """Whether a request that a proxy has forwarded may see those ids too."""
    loads_images: bool = False
    """Whether the page may load pictures from other sites."""
    page_records: bool = False
    """Whether the page sends a click on a listed item as an event."""
    page_option: str = "page=True"
    """The option that turns the page on. Only the operator can give it, so it is spelt as they would."""
    store_option: str = "store='events.db'"
    """The option that gives the server a store, spelt likewise."""

    def exposes_users(self, headers: Headers) -> bool:
        """Return whether the answer to a request may hold the id of a user whom the request did not name."""
        is_forwarded = any(name.startswith(_PROXY_HEADERS) for name in headers)
        return self.page and (self.page_through_proxy or not is_forwarded)

    def refusal(self, method: str, headers: Headers, needs_key: bool) -> EncodedResponse | None:
        """Return the error for a request that its headers alone rule out, or else None."""
        # DNS rebinding: a web page can point a name of its own at 127.0.0.1, and then read the responses.
        host = headers.get(b"host", b"localhost")[:300]
        if self.loopback_host and not _names_loopback(host, self.loopback_host):
            message = "This server is on loopback, so the Host header must be localhost or 127.0.0.1."
            return encode_error(403, message)
        if method not in ("GET", "HEAD") and _is_cross_site(headers):
            return encode_error(403, "Pages of other sites may not call this server.")
        if self.api_key and needs_key:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            key = headers.get(b"x-api-key") or (token if scheme.lower() == b"bearer" else b"")
            if not hmac.compare_digest(_digest(key.strip()), _digest(self.api_key)):
                message = "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
                return encode_error(401, message)
        return None


def _is_cross_site(headers: Headers) -> bool:
    """Return whether a browser sent a request for a page of another site.

    A browser says so only to HTTPS and loopback addresses. To others it still names the page's origin.
    """
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site == b"cross-site"
    hosts = headers.get(b"host"), headers.get(b"x-forwarded-host")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] not in hosts


def _digest(key: bytes) -> bytes:
    """Hash a key. All digests have one length, so comparing them does not give away the key's length."""
    return hashlib.sha256(key).digest()


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes, own_name: str) -> bool:
    """Return whether a Host header names a loopback address, `localhost` or the server's own name."""
    match = _HOST_HEADER.fullmatch(host_header.decode("latin-1").lower())
    if not match:
        return False
    name = match["ipv6"] or match["name"]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name in ("localhost", own_name.lower())
