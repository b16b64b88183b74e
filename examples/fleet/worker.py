"""A Foldwork worker on Python's standard library alone.

    FOLDWORK_CLIENT_TOKEN=... python3 worker.py http://127.0.0.1:7410
"""

import contextlib
import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid

URL = sys.argv[1].rstrip("/")
LEASE_MS = int(os.environ.get("LEASE_MS", 30_000))


class Refused(Exception):
    """The server said no, and would say so again."""


def call(operation, **body):
    """Tries until the server answers. The key makes a repeat harmless."""
    headers = {
        "Authorization": "Bearer " + os.environ["FOLDWORK_CLIENT_TOKEN"],
        "Content-Type": "application/json",
        "Idempotency-Key": str(uuid.uuid4()),
    }
    request = urllib.request.Request(f"{URL}/operations/{operation}", json.dumps(body).encode(), headers)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code not in (429, 502, 503, 504):
                raise Refused(error.read().decode()) from None
        except OSError:
            pass
        time.sleep(1)


@contextlib.contextmanager
def renewing(operation, held):
    """Keeps a lease for as long as the block runs."""
    done = threading.Event()

    def renew():
        with contextlib.suppress(Refused):
            while not done.wait(LEASE_MS / 3000):
                call(operation, **held, leaseMs=LEASE_MS)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def work(item):
    """Your own work goes here. What it returns is the item's result."""
    time.sleep(0.1)
    return item["title"].upper()


def main():
    while True:
        item = call("items.claimNext", leaseMs=LEASE_MS, waitMs=25_000, skills=["python"])
        if item is None:
            continue
        held = {"id": item["id"], "token": item["lease"]["token"]}
        with renewing("items.renew", held):
            try:
                ending = "items.finish", {"output": work(item)}
            except Exception as error:
                ending = "items.fail", {"reason": str(error)}
        try:
            call(ending[0], **held, **ending[1])
        except Refused as refusal:
            print(refusal, file=sys.stderr)


if __name__ == "__main__":
    main()
