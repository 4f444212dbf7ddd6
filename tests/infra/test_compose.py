import json
import re

import pytest

from tests.infra.files import INFRA, broken_copy, output, refusal, replaced, run

FOLDER = INFRA / "compose"
EXAMPLE = (FOLDER / "env.example").read_text()
SECRETS = re.findall(r"(?m)^(\w+)=$", EXAMPLE)
FILLED = re.sub(r"(?m)^(\w+)=$", r"\1=secret-\1", EXAMPLE)


def config(scratch, variables=FILLED, folder=FOLDER):
    (scratch / "env").write_text(variables)
    return run("docker-compose", "--env-file", scratch / "env", "config", "--format", "json", cwd=folder)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return json.loads(output(config(tmp_path_factory.mktemp("compose"))))["services"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("shm_size:", "shm_sise:", "shm_sise"), ("bucket: {cond", "buckets: {cond", "undefined service")],
)
def test_compose_refuses_a_mistake(tmp_path, old, new, cause):
    assert cause in refusal(config(tmp_path, folder=broken_copy("compose/compose.yaml", old, new, tmp_path)))


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(tmp_path, secret):
    assert secret in refusal(config(tmp_path, replaced(FILLED, f"=secret-{secret}", "=")))


def test_ports_are_published_on_loopback_only(services):
    ports = {(port["host_ip"], port["target"]) for one in services.values() for port in one.get("ports", ())}
    assert ports == {("127.0.0.1", 4200), ("127.0.0.1", 8333), ("127.0.0.1", 8787)}


def test_a_worker_gets_only_the_secrets_that_it_needs(services):
    given = set(re.findall(r"secret-(\w+)", json.dumps(services["ray-worker"])))
    assert given == {"RAY_AUTH_TOKEN", "STORAGE_ACCESS_KEY", "STORAGE_SECRET_KEY"}


def test_the_optional_settings_reach_their_services(tmp_path):
    variables = FILLED + "WORKERS=3\nWORKER_CPUS=8\nCRAWLMILL_MIRROR_ACCESS_KEY_ID=k\nCRAWLMILL_WEBHOOK=u\n"
    services = json.loads(output(config(tmp_path, variables)))["services"]
    worker, driver = services["ray-worker"], services["crawlmill"]["environment"]
    assert worker["scale"] == 3 and "--num-cpus 8" in " ".join(worker["command"])
    assert worker["environment"]["CRAWLMILL_MIRROR_ACCESS_KEY_ID"] == "k"
    assert (driver["CRAWLMILL_MIRROR_ACCESS_KEY_ID"], driver["CRAWLMILL_WEBHOOK"]) == ("k", "u")


def test_the_files_that_it_names_exist(services):
    build, config_file = services["ray-head"]["build"], services["crawlmill"]["volumes"][0]
    assert INFRA.parent.samefile(build["context"]) and (INFRA.parent / build["dockerfile"]).is_file()
    assert (FOLDER / "service.yaml").samefile(config_file["source"])
    assert config_file["target"] == services["crawlmill"]["command"][-1]


def test_seaweedfs_has_each_flag_and_reports_nothing(services):
    command, *flags = services["storage"]["command"]
    usage = run("weed", command, "-h")
    known = re.findall(r"(?m)^  (-[\w.]+)", usage.stdout + usage.stderr)
    assert {flag.partition("=")[0] for flag in flags} <= set(known)
    assert "-master.telemetry=false" in flags
