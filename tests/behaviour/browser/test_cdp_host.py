"""Chromium refuses a Host that is neither localhost nor an address, and a gateway is usually called by a DNS name."""

import json
import socket

import httpx
from websockets.sync.client import connect


def test_cdp_works_through_a_dns_name(local_browser_box):
    url = httpx.URL(local_browser_box.urls.cdp)
    named = str(url.copy_with(host="sandlot.test"))
    with socket.create_connection((url.host, url.port)) as line, connect(named, sock=line, open_timeout=90) as cdp:
        assert cdp.request.headers["Host"] == f"sandlot.test:{url.port}"
        cdp.send(json.dumps({"id": 1, "method": "Browser.getVersion"}))
        assert "Chrome/" in json.loads(cdp.recv(60))["result"]["product"]
