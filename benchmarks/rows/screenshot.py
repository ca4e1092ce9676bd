"""A large screenshot over CDP: one page of one Chromium, with the gateway and without."""

import base64
import itertools
import json
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from websockets.sync.client import ClientConnection, connect

from benchmarks.api import Json
from benchmarks.contestants import direct
from benchmarks.figures import SANDLOT, Figure
from benchmarks.trial import Attempt, Trial, timed
from sandlot_protocol.constants import CDP_PORT

_DIRECT = "a direct connection"
_REPLY_SECONDS = 120
_BYTES_PER_PIXEL = 3
# Noise does not compress, so the side of the square decides the size of the PNG.
_PAINT_NOISE = """(side => {
  const canvas = Object.assign(document.createElement("canvas"), {width: side, height: side});
  const image = new ImageData(side, side);
  for (let at = 0; at < image.data.length; at += 65536) crypto.getRandomValues(image.data.subarray(at, at + 65536));
  for (let at = 3; at < image.data.length; at += 4) image.data[at] = 255;
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.style.display = "block";
  document.body.style.margin = 0;
  document.documentElement.style.overflow = "hidden";
  document.body.replaceChildren(canvas);
})"""


class _Page:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._ids = itertools.count(1)

    def ask(self, method: str, **params: object) -> tuple[float, Json]:
        """The seconds until the whole reply has come, and its result. No events are enabled, so it comes next."""

        def exchange() -> str | bytes:
            self._connection.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
            return self._connection.recv(_REPLY_SECONDS, decode=False)

        seconds, message = timed(exchange)
        reply = json.loads(message)
        if "result" not in reply or "exceptionDetails" in reply["result"]:
            raise RuntimeError(f"Chromium refused {method}: {reply}")
        return seconds, reply["result"]


def measure(trial: Trial) -> list[Figure]:
    environment, side = trial.environment, trial.size(1826, 200)
    box = trial.keep(environment.gateway.create("browser"))
    discovery = box.urls["cdp"].replace("ws", "http", 1) + "/json/list"
    targets = httpx.get(discovery, trust_env=False, timeout=_REPLY_SECONDS).raise_for_status().json()
    target = next(target for target in targets if target["type"] == "page")
    (container,) = environment.pod_of(box)["spec"]["containers"]
    settings = json.loads(next(entry["value"] for entry in container["env"] if entry["name"] == "SANDLOT_GUEST"))
    tunnel = trial.keep(
        direct.tunnel(environment.record_of(box)["status"]["pod"]["address"], settings["key"], CDP_PORT)
    )
    relayed = trial.keep(_page(target["webSocketDebuggerUrl"]))
    straight = trial.keep(_page(f"ws://localhost:{CDP_PORT}/devtools/page/{target['id']}", tunnel))

    for page in (relayed, straight):
        page.ask("Emulation.setDeviceMetricsOverride", width=side, height=side, deviceScaleFactor=1, mobile=False)
    straight.ask("Runtime.evaluate", expression=f"{_PAINT_NOISE}({side})")
    _, expected = _capture(straight)
    trial.check(struct.unpack_from("!II", expected, 16), (side, side), "The PNG's size in pixels")
    trial.check(len(expected) >= side * side * _BYTES_PER_PIXEL, True, "Whether the PNG is all noise")

    def attempt_on(page: _Page) -> Attempt:
        def attempt() -> float:
            seconds, png = _capture(page)
            trial.check(png, expected, "The screenshot")
            return seconds

        return attempt

    times = trial.take_turns({SANDLOT: attempt_on(relayed), _DIRECT: attempt_on(straight)}, rounds=5)
    return [Figure(f"A {len(expected) / 1e6:.1f} MB CDP screenshot", times).share_of_speed(_DIRECT, 60)]


def _capture(page: _Page) -> tuple[float, bytes]:
    # The less time Chromium spends compressing, the less it hides the time on the way.
    seconds, result = page.ask("Page.captureScreenshot", format="png", optimizeForSpeed=True)
    return seconds, base64.b64decode(result["data"])


@contextmanager
def _page(url: str, opened: socket.socket | None = None) -> Iterator[_Page]:
    with connect(
        url, sock=opened, proxy=None, compression=None, max_size=None, ping_interval=None, open_timeout=_REPLY_SECONDS
    ) as connection:
        yield _Page(connection)
