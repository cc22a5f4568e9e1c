#!/usr/bin/env python3
"""A small Muster device that reports, obeys and updates its firmware.

    pip install -r requirements.txt
    MUSTER_PASSWORD=... python3 device.py thermo.dev-001 --public-key HEX

Its product needs a float `temperature` and a writable float `target`.
"""

import argparse
import contextlib
import hashlib
import http.client
import json
import os
import queue
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import paho.mqtt.client as mqtt
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from paho.mqtt.enums import CallbackAPIVersion

Message = dict[str, Any]
BLOCK_BYTES = 32 * 1024
TRIES_WITHOUT_PROGRESS = 60


class Refused(Exception):
    """The update ends, for this reason."""


class Device:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.product, name = settings.username.split(".", 1)
        self.prefix = f"iot/{self.product}/{name}/"
        self.folder: Path = settings.folder or Path(settings.username)
        self.folder.mkdir(parents=True, exist_ok=True)
        installed = self.folder / "version"
        self.version = installed.read_text() if installed.exists() else settings.version
        self.temperature, self.target = 18.0, 20.0
        self.newest_desired = 0
        self.offer: Message = {}
        self.offered = threading.Event()
        self.chunks: queue.Queue[bytes] = queue.Queue(4)
        self.is_installing = False
        self.client = mqtt.Client(CallbackAPIVersion.VERSION2, settings.username)
        self.client.username_pw_set(settings.username, settings.password)
        self.client.will_set(self.prefix + "event/offline", qos=1)
        self.client.reconnect_delay_set(1, 10)
        self.client.on_connect = self.connected
        self.client.on_connect_fail = lambda *_: print(f"cannot reach {settings.host}:{settings.port}", flush=True)
        self.client.on_message = self.received

    def send(self, suffix: str, message: Message) -> mqtt.MQTTMessageInfo:
        return self.client.publish(self.prefix + suffix, json.dumps(message), qos=1)

    def connected(self, client: mqtt.Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        print(f"running {self.version}, connecting: {reason}", flush=True)
        if not reason.is_failure:
            client.subscribe([(self.prefix + suffix, 1) for suffix in ("cmd/set", "ota/offer", "ota/chunk")])
            # In the middle of installing, the old version would mean that the new one did not start.
            if not self.is_installing:
                self.send("ota/status", {"version": self.version})

    def received(self, _: mqtt.Client, __: Any, message: mqtt.MQTTMessage) -> None:
        if message.topic.endswith("cmd/set"):
            self.obey(json.loads(message.payload))
        elif message.topic.endswith("ota/offer"):
            self.offer = json.loads(message.payload)
            self.offered.set()
        elif not self.chunks.full():
            self.chunks.put(bytes(message.payload))

    def report(self) -> None:
        self.temperature += (self.target - self.temperature) / 10
        properties = {"temperature": round(self.temperature, 2), "target": self.target}
        self.send("data/report", {"timestamp": int(time.time() * 1000), "properties": properties})

    def obey(self, command: Message) -> None:
        if "method" in command:
            self.send("cmd/reply", {"id": command["id"], "ok": False, "error": "this device has no methods"})
        elif command["version"] >= self.newest_desired:
            self.newest_desired = command["version"]
            self.target = command["desired"].get("target", self.target)
            self.report()

    def run(self) -> None:
        self.client.connect_async(self.settings.host, self.settings.port)
        self.client.loop_start()
        failure: Message = {}
        while True:
            self.report()
            if not self.offered.wait(self.settings.every):
                continue
            self.offered.clear()
            offer = self.offer
            # An offer is repeated until it is answered, so one that has failed is only answered again.
            if offer["id"] != failure.get("id"):
                try:
                    self.update(offer)
                except (Refused, OSError) as cause:
                    print(f"update {offer['id']} has failed: {cause}", flush=True)
                    self.is_installing = False
                    failure = {"id": offer["id"], "state": "failed", "reason": str(cause)}
            self.send("ota/status", failure)

    def tell(self, offer: Message, state: str, **details: int) -> mqtt.MQTTMessageInfo:
        if not self.is_installing and (self.offer["id"] != offer["id"] or "cancel" in self.offer):
            raise Refused("cancelled")
        return self.send("ota/status", {"id": offer["id"], "state": state, **details})

    def update(self, offer: Message) -> None:
        self.tell(offer, "downloading")
        print(f"updating to {offer['version']}", flush=True)
        self.check_signature(offer)
        part = self.folder / f"{bytes.fromhex(offer['sha256']).hex()}.part"
        for other in set(self.folder.glob("*.part")) - {part}:
            other.unlink()
        self.download(offer, part)
        self.tell(offer, "verifying")
        with part.open("rb") as file:
            is_sound = hashlib.file_digest(file, "sha256").hexdigest() == offer["sha256"]
        if not is_sound:
            part.unlink()
            raise Refused("the image's SHA-256 is wrong")
        self.tell(offer, "installing")
        self.is_installing = True
        # A real device would write its other partition here, and boot from that.
        part.replace(self.folder / "firmware.bin")
        (self.folder / "version").write_text(offer["version"])
        said = self.tell(offer, "succeeded")
        if said.rc == mqtt.MQTT_ERR_SUCCESS:
            said.wait_for_publish(5)
        os.execv(sys.executable, [sys.executable, *sys.argv])

    def check_signature(self, offer: Message) -> None:
        if not self.settings.public_key:
            return
        if "signature" not in offer:
            raise Refused("the image is not signed")
        text = f"muster-firmware\n{self.product}\n{offer['version']}\n{offer['sha256']}\n"
        try:
            self.settings.public_key.verify(bytes.fromhex(offer["signature"]), text.encode())
        except InvalidSignature:
            raise Refused("the image's signature is wrong") from None

    def download(self, offer: Message, part: Path) -> None:
        """Goes on from what the file holds, also after a restart."""
        fetch = self.fetch_chunks if self.settings.chunks or "url" not in offer else self.fetch_over_http
        tries, percent = 0, 0
        with part.open("ab") as file:
            while file.tell() < offer["size"]:
                try:
                    for block in fetch(offer, file.tell()):
                        file.write(block)
                        tries = 0
                        if (reached := 100 * file.tell() // offer["size"]) >= percent + 10:
                            percent = reached
                            self.tell(offer, "downloading", percent=percent)
                    cause = "it was cut off"
                except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
                    cause = str(error)
                    # This asks for the offer again, with a fresh link.
                    self.send("ota/status", {"version": self.version})
                    time.sleep(1)
                self.tell(offer, "downloading", percent=percent)
                if (tries := tries + 1) > TRIES_WITHOUT_PROGRESS:
                    raise Refused(f"the download failed: {cause}")

    def fetch_over_http(self, offer: Message, offset: int) -> Iterator[bytes]:
        newest_link: str = self.offer.get("url") or offer["url"]
        request = urllib.request.Request(newest_link, headers={"Range": f"bytes={offset}-"})
        with urllib.request.urlopen(request, timeout=30) as answer:
            while block := answer.read(BLOCK_BYTES):
                yield block

    def fetch_chunks(self, offer: Message, offset: int) -> Iterator[bytes]:
        while offset < offer["size"]:
            self.send("ota/get", {"id": offer["id"], "offset": offset, "length": BLOCK_BYTES})
            header = bytes.fromhex(offer["sha256"])[:8] + offset.to_bytes(8, "big")
            try:
                while not (chunk := self.chunks.get(timeout=5)).startswith(header):
                    pass
            except queue.Empty:
                raise TimeoutError("no chunk came") from None
            offset += len(chunk) - len(header)
            yield chunk[len(header) :]


def public_key(text: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("username", help="productKey.deviceName")
    parser.add_argument("--password", default=os.environ.get("MUSTER_PASSWORD"))
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--folder", type=Path, help="for its firmware (default: its username)")
    parser.add_argument("--version", default="1.0.0", help="what it runs before its first update")
    parser.add_argument("--public-key", type=public_key, help="install only what this key has signed")
    parser.add_argument("--chunks", action="store_true", help="download over MQTT, not HTTP")
    parser.add_argument("--every", type=float, default=10, help="seconds between reports")
    settings = parser.parse_args()
    if "." not in settings.username:
        parser.error("the username is productKey.deviceName")
    with contextlib.suppress(KeyboardInterrupt):
        Device(settings).run()


if __name__ == "__main__":
    main()
