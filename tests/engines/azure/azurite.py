"""Microsoft's emulator of Azure Blob Storage, on loopback with an account of its own."""

import base64
import itertools
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from azure.storage.blob import BlobServiceClient, generate_container_sas

from tests.harness import free_port, missing

ACCOUNT = "shop"
KEY = base64.b64encode(b"a key that only these tests know??>>").decode()
_PROGRAM = Path(__file__).parents[3] / ".tools/azurite/node_modules/azurite/dist/src/blob/main.js"


class Azurite:
    def __init__(self, port):
        self.port, self.endpoint = port, f"http://127.0.0.1:{port}/{ACCOUNT}"
        self.connection_string = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={self.endpoint}"
        self.service = BlobServiceClient.from_connection_string(self.connection_string)
        self._numbers = itertools.count()

    def new_container(self):
        return self.service.create_container(f"container{next(self._numbers)}").container_name

    def with_sas(self, container, permission="racwdl"):
        expiry = datetime.now(UTC) + timedelta(days=1)
        sas = generate_container_sas(ACCOUNT, container, KEY, permission=permission, expiry=expiry)
        return f"BlobEndpoint={self.endpoint};SharedAccessSignature={sas}"

    def names(self, container):
        return sorted(self.service.get_container_client(container).list_blob_names())

    def content(self, container, name):
        return self.service.get_blob_client(container, name).download_blob().readall()


@contextmanager
def azurite():
    if not (shutil.which("node") and _PROGRAM.exists()):
        missing("Azurite", "install Node.js and npm, then run python tasks.py test")
    port = free_port()
    options = "--blobHost 127.0.0.1 --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    process = subprocess.Popen(
        ["node", _PROGRAM, "--blobPort", str(port), *options.split()],
        env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
        stdout=subprocess.DEVNULL,
    )
    try:
        while True:
            assert process.poll() is None, "Azurite did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield Azurite(port)
    finally:
        process.kill()
        process.wait()
