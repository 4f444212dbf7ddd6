"""A real S3 server on loopback: SeaweedFS, with two buckets whose keys do not open each other."""

import contextlib
import json
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import s3fs

from tests.infra.tools import tool

SERVICES = ("master", "volume", "filer", "s3")
RIGHTS = {
    "admin": ["Admin", "Read", "Write", "List"],
    "out": ["Read:out", "Write:out", "List:out"],
    "mirror": ["Read:mirror", "List:mirror", "Read:commoncrawl", "List:commoncrawl"],
}


@dataclass
class ObjectStore:
    url: str
    metrics_url: str
    files: s3fs.S3FileSystem  # with every right

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "out",
            "AWS_SECRET_ACCESS_KEY": "out-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CRAWLMILL_MIRROR_ENDPOINT_URL": self.url,
            "CRAWLMILL_MIRROR_ACCESS_KEY_ID": "mirror",
            "CRAWLMILL_MIRROR_SECRET_ACCESS_KEY": "mirror-secret",
        }

    def fetched(self, path, folder):
        self.files.get(f"{path}/", f"{folder}/", recursive=True)
        return folder

    def requests(self):
        """By method, as the server itself counts them."""
        counts = {}
        page = httpx.get(self.metrics_url, trust_env=False).text
        for kind, count in re.findall(r'^SeaweedFS_s3_request_total\{.*type="(\w+)".*\} (\S+)$', page, re.M):
            counts[kind] = counts.get(kind, 0) + round(float(count))
        return counts


@contextlib.contextmanager
def object_store():
    weed = tool("weed")
    flags = [*(f"{name}.port{kind}" for name in SERVICES for kind in ("", ".grpc")), "metricsPort"]
    with contextlib.ExitStack() as held:
        ports = {
            flag: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for flag in flags
        }
    with tempfile.TemporaryDirectory(prefix="weed-", dir="/tmp") as folder:
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": name, "secretKey": f"{name}-secret"}],
                "actions": rights,
            }
            for name, rights in RIGHTS.items()
        ]
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        options = ports | {
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind", "metricsIp"), "127.0.0.1"),
            **{"dir": folder, "s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0},
            **{"filer.localSocket": f"{folder}/filer.sock", "s3.localSocket": f"{folder}/s3.sock"},
            **{"master.telemetry": "false", "master.volumeSizeLimitMB": 256, "volume.max": 100},
            **{"master.raftHashicorp": "true", "master.electionTimeout": "500ms", "volume.minFreeSpace": 0},
        }
        command = [
            weed,
            f"-logdir={folder}",
            "server",
            *(f"-{flag}={value}" for flag, value in options.items()),
        ]
        with Path(folder, "log").open("wb") as log:
            server = subprocess.Popen(command, cwd=folder, env={"HOME": folder}, stdout=log, stderr=log)
        try:
            url = f"http://127.0.0.1:{ports['s3.port']}"
            _wait_for(url, server, Path(folder, "log"))
            files = s3fs.S3FileSystem(
                key="admin", secret="admin-secret", endpoint_url=url, use_listings_cache=False,
                client_kwargs={"region_name": "us-east-1"},
            )  # fmt: skip
            for bucket in ("out", "mirror", "commoncrawl"):
                files.call_s3("create_bucket", Bucket=bucket)
            yield ObjectStore(url, f"http://127.0.0.1:{ports['metricsPort']}/metrics", files)
        finally:
            server.kill()
            server.wait()


def _wait_for(url, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            httpx.get(url, trust_env=False)
            return
        time.sleep(0.1)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text(errors='replace')[-3000:]}")
