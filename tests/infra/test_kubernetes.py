"""A real API server judges the manifests. It runs no pod, and does not know KubeRay's own fields."""

import contextlib
import copy
import secrets
import socket
import ssl
import subprocess
import time

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.infra.files import INFRA, broken_copy, documents, output, refusal, run
from tests.infra.tools import tool

ROUTES = {
    "Namespace": "/api/v1/namespaces",
    "ConfigMap": "/api/v1/namespaces/crawlmill/configmaps",
    "Pod": "/api/v1/namespaces/crawlmill/pods",
    "Service": "/api/v1/namespaces/crawlmill/services",
    "Deployment": "/apis/apps/v1/namespaces/crawlmill/deployments",
}


def rendered(folder=INFRA / "kubernetes"):
    return {found["kind"]: found for found in documents(output(run("kustomize", "build", folder)))}


def pods(objects):
    ray = objects["RayCluster"]["spec"]
    owners = [objects["Deployment"]["spec"], ray["headGroupSpec"], *ray["workerGroupSpecs"]]
    templates = [copy.deepcopy(owner["template"]) for owner in owners]
    for template in templates:
        template.setdefault("metadata", {})["name"] = "pod"
    return [{"apiVersion": "v1", "kind": "Pod", **template} for template in templates]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextlib.contextmanager
def started(log, name, *arguments):
    with log.open("ab") as stream:
        process = subprocess.Popen([tool(name), *arguments], stdout=stream, stderr=stream)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def objects():
    return rendered()


@pytest.fixture(scope="module")
def api(objects, tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    store, peer, port = free_ports(3)
    (folder / "tokens").write_text(f"{token},tester,1\n")
    (folder / "key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    etcd = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{store}",
        f"--advertise-client-urls=http://127.0.0.1:{store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    ]
    server = [
        f"--etcd-servers=http://127.0.0.1:{store}",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-key-file={folder}/key",
        f"--service-account-signing-key-file={folder}/key",
        "--service-account-issuer=test",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--disable-admission-plugins=ServiceAccount",  # no controller is there to make one
    ]
    log, deadline = folder / "log", time.monotonic() + 120
    with started(log, "etcd", *etcd), started(log, "kube-apiserver", *server) as process:

        def pause():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.1)

        while not (folder / "apiserver.key").exists():  # written after the certificate
            pause()
        with httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=folder / "apiserver.crt"),
            trust_env=False,
            timeout=60,
        ) as client:
            while not is_ready(client):
                pause()
            assert complaint(client, objects["Namespace"], keep=True) is None
            yield client


def is_ready(client):
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def complaint(api, manifest, keep=False):
    query = {"fieldValidation": "Strict"} | ({} if keep else {"dryRun": "All"})
    response = api.post(ROUTES[manifest["kind"]], params=query, json=manifest)
    return None if response.is_success else response.json()["message"]


def complaints(api, objects):
    plain = [found for kind, found in objects.items() if kind not in ("Namespace", "RayCluster")]
    return [message for manifest in [*plain, *pods(objects)] if (message := complaint(api, manifest))]


def test_the_api_server_takes_every_object_and_pod(api, objects):
    assert set(objects) == {"Namespace", "ConfigMap", "Service", "Deployment", "RayCluster"}
    assert complaints(api, objects) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("crawlmill.yaml", "replicas:", "replica:", 'unknown field "spec.replica"'),
        ("ray-cluster.yaml", "{name: scratch, emptyDir", "{name: other, emptyDir", 'Not found: "scratch"'),
        ("ray-cluster.yaml", "runAsNonRoot: true", "runAsNonRoot: false", "violates PodSecurity"),
    ],
)
def test_the_api_server_refuses_a_mistake(api, tmp_path, file, old, new, cause):
    folder = broken_copy(f"kubernetes/{file}", old, new, tmp_path)
    assert cause in " ".join(complaints(api, rendered(folder)))


def test_kustomize_refuses_a_missing_file(tmp_path):
    folder = broken_copy("kubernetes/kustomization.yaml", "ray-cluster.yaml", "ray.yaml", tmp_path)
    assert "ray.yaml" in refusal(run("kustomize", "build", folder))


def test_every_node_has_one_image_and_one_token(objects):
    driver, *others = containers = [pod["spec"]["containers"][0] for pod in pods(objects)]
    assert {container["image"] for container in others} == {driver["image"]} != {"crawlmill"}
    auth = [[v for v in one["env"] if v["name"].startswith("RAY_AUTH_")] for one in containers]
    assert len(auth[0]) == 2 and all(found == auth[0] for found in auth)
    head = f"{objects['RayCluster']['metadata']['name']}-head-svc:6379"
    assert {"name": "RAY_ADDRESS", "value": head} in driver["env"]
