"""Addresses, keys and cloud credentials."""

import asyncio
import json
import subprocess
import sys
import threading
from datetime import datetime

import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from adapters.bedrock.credentials import AwsCredentials
from gateway.config import load
from gateway.config.source import ConfigError
from normalizers.codec import dumps
from tests.adapters.hosted.vendors import KEY, VENDORS, through
from tests.harness import answer

AWS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret/key", "AWS_SESSION_TOKEN": "session-token"}
SIGNED = {"api_key": None, "region": "eu-west-1"}
TOKEN = "token-0123456789"
VERTEX = "/v1/projects/p/locations/us-east1/publishers/google/models/m:generateContent"
DEPLOYED = "/openai/deployments/{}/chat/completions?api-version=2025-01-01"


def configured(**section):
    """Only reads the config: no backend is called."""
    return load.from_data({"backends": {"b": section}, "models": {"m": {"targets": [{"backend": "b"}]}}}).backends["b"]


@pytest.fixture
def aws(monkeypatch):
    for name, value in AWS.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("kind", "suffix", "settings", "path"),
    [
        ("anthropic", "", {}, "/v1/messages"),
        ("anthropic", "/proxy/v1/v1/messages/", {}, "/proxy/v1/messages"),
        ("gemini", "/", {}, "/v1beta/models/m:generateContent"),
        ("gemini", "/proxy/v1alpha/models/other:generateContent", {}, "/proxy/v1alpha/models/m:generateContent"),
        ("gemini", "", {"project": "p", "location": "us-east1"}, VERTEX),
        ("gemini", VERTEX, {"project": "p", "location": "us-east1"}, VERTEX),
        ("bedrock", "/proxy/model/other/converse-stream", {}, "/proxy/model/m/converse"),
        ("azure", "", {}, "/openai/v1/chat/completions"),
        ("azure", "/openai/v1/chat/completions", {}, "/openai/v1/chat/completions"),
        ("azure", "/openai/", {"api_version": datetime(2025, 1, 1).date()}, DEPLOYED.format("m")),
        ("azure", DEPLOYED.format("mine"), {}, DEPLOYED.format("mine")),
        ("groq", "/openai/v1/", {}, "/openai/v1/chat/completions"),
    ],
)
async def test_paths_and_keys(rig, kind, suffix, settings, path):
    backend = await rig.backend(VENDORS.get(kind, VENDORS["azure"]).says)
    section = {"type": kind, "url": backend.url + suffix, "api_key": KEY, **settings}
    client = await rig.gateway(backends={"b": section}, models={"m": {"targets": [{"backend": "b"}]}})
    assert (await client.chat()).content == "Done."
    [seen] = backend.requests
    header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}.get(kind)
    keyed = {name.lower(): value for name, value in seen.headers.items() if KEY in value}
    assert (seen.path, backend.probed) == (path, [])
    assert keyed == ({header: KEY} if header else {"authorization": f"Bearer {KEY}"})
    assert ("anthropic-version" in seen.headers) == (kind == "anthropic")


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("gemini", "/v1beta/models/..%2Fa%3Fb%23c:streamGenerateContent?alt=sse"),
        ("bedrock", "/model/..%2Fa%3Fb%23c/converse-stream"),
    ],
)
async def test_a_clients_model_name_stays_one_step_of_the_path(rig, kind, path):
    client = await through(rig, kind, models={"*": {"targets": [{"backend": "b"}]}})
    await client.chat(model="../a?b#c", stream=True)
    assert (await client.chat(model="..")).status == 400
    assert [seen.path for seen in client.backend.requests] == [path]


@pytest.mark.parametrize(
    ("kind", "probes"),
    [
        ("anthropic", {"/v1/models": {"data": [{"id": "one"}]}}),
        ("gemini", {"/v1beta/models": {"models": [{"name": "models/one"}]}}),
    ],
)
async def test_a_wildcard_lists_the_vendors_models(rig, kind, probes):
    client = await through(rig, kind, probes=probes, models={"v/*": {"targets": [{"backend": "b"}]}})
    assert [model["id"] for model in (await client.send("GET", "/v1/models")).json["data"]] == ["v/one"]


@pytest.mark.parametrize(
    ("section", "variable", "url"),
    [
        ({"type": "anthropic"}, "ANTHROPIC_API_KEY", "https://api.anthropic.com"),
        ({"type": "gemini"}, "GEMINI_API_KEY", "https://generativelanguage.googleapis.com"),
        ({"type": "openai"}, "OPENAI_API_KEY", "https://api.openai.com/v1"),
        ({"type": "groq"}, "GROQ_API_KEY", "https://api.groq.com/openai/v1"),
        (
            {"type": "bedrock", "region": "us-east-1"},
            "AWS_BEARER_TOKEN_BEDROCK",
            "https://bedrock-runtime.us-east-1.amazonaws.com",
        ),
    ],
)
def test_a_vendors_variable_is_the_key_for_its_own_host_only(monkeypatch, section, variable, url):
    monkeypatch.setenv(variable, KEY)
    settings = configured(**section)
    assert (settings.url, settings.api_key.get_secret_value()) == (url, KEY)
    lookalike = "/".join(url.split("/")[:3]) + ".example.com"
    assert configured(**section, url=lookalike).api_key.get_secret_value() == ""


def test_a_vendors_address_without_a_scheme_is_https(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    settings = configured(type="anthropic", url="api.anthropic.com")
    assert (settings.url, settings.api_key.get_secret_value()) == ("https://api.anthropic.com", KEY)
    assert configured(type="azure", url="r.openai.azure.com", api_key=KEY).url == "https://r.openai.azure.com"
    assert configured(type="vllm", url="gpu.example.com:8000").url == "http://gpu.example.com:8000"


@pytest.mark.parametrize(
    ("location", "host"),
    [(None, "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east1", "us-east1-aiplatform")],
)
def test_vertex_hosts(location, host):
    assert configured(type="gemini", project=123, location=location).url == f"https://{host}.googleapis.com"


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"type": "mistral"}, "needs `api_key`, or the environment variable MISTRAL_API_KEY"),
        ({"type": "bedrock"}, "needs `region`"),
        ({"type": "bedrock", "url": "http://127.0.0.1:1"}, "needs `api_key`, or a `region`"),
        ({"type": "bedrock", "region": "example.com/"}, "must be a region's name"),
        ({"type": "gemini", "api_key": KEY, "location": "eu"}, "needs a `project`"),
        ({"type": "azure"}, "url` is required"),
        ({"type": "anthropic", "apikey": KEY}, "Did you mean 'api_key'"),
    ],
)
def test_a_mistake_in_the_config_is_one_sentence(section, words):
    with pytest.raises(ConfigError, match=words):
        configured(**section)


@pytest.mark.parametrize(
    ("section", "extra"),
    [
        ({"type": "bedrock", "region": "us-east-1"}, "aws"),
        ({"type": "gemini", "project": "p"}, "google"),
        ({"type": "azure", "url": "http://127.0.0.1:1"}, "azure"),
    ],
)
def test_a_missing_library_is_named_unless_there_is_a_key(monkeypatch, section, extra):
    monkeypatch.setattr("adapters.credentials.find_spec", lambda module: None)
    with pytest.raises(ConfigError, match=rf"pip install 'weir-gateway\[{extra}\]'"):
        configured(**section)
    assert configured(**section, api_key=KEY).authorized


@pytest.mark.slow
def test_no_cloud_library_is_loaded_at_start_up():
    code = "import sys, gateway.service; print([*sys.modules.keys() & {'botocore', 'google.auth', 'azure.identity'}])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


async def test_what_arrives_at_bedrock_matches_its_signature(rig, aws):
    model = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
    client = await through(rig, "bedrock", model=model, settings=SIGNED)
    assert (await client.chat()).content == "Done."
    [seen] = client.backend.requests
    said = dict(part.split("=") for part in seen.headers["Authorization"].replace(",", "").split()[1:])
    headers = {name: seen.headers[name] for name in said["SignedHeaders"].split(";")}
    request = AWSRequest("POST", client.backend.url + seen.path, headers, dumps(seen.body))
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(*AWS.values()), "bedrock", "eu-west-1")
    assert said["Signature"] == signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )
    assert headers["x-amz-security-token"] == AWS["AWS_SESSION_TOKEN"]
    assert "%3Ainference-profile%2F" in seen.path


async def test_aws_credentials_are_not_echoed(rig, aws):
    client = await through(rig, "bedrock", answer({"Message": " ".join(AWS.values())}, 403), settings=SIGNED)
    assert (await client.chat()).error["message"].endswith(": [secret] [secret] [secret]")


@pytest.mark.parametrize(("kind", "settings"), [("bedrock", SIGNED), ("gemini", {"project": "p"}), ("azure", {})])
async def test_without_credentials_the_backend_is_at_fault_and_is_not_called(rig, kind, settings):
    client = await through(rig, kind, settings=settings | {"api_key": None})
    reply = await client.chat()
    assert (reply.status, reply.error["code"], client.backend.requests) == (502, "backend_unauthorized", [])
    assert "credentials" in reply.error["message"]


async def test_a_credentials_file_of_the_wrong_shape_is_the_backends_fault(rig, tmp_path):
    (tmp_path / "GOOGLE_APPLICATION_CREDENTIALS").write_text("[]")
    reply = await (await through(rig, "gemini", settings={"project": "p", "api_key": None})).chat()
    assert (reply.status, reply.error["code"]) == (502, "backend_unauthorized")


async def test_slow_credentials_block_nothing_and_are_fetched_once(rig, aws, monkeypatch):
    fetch, began, release, fetches = AwsCredentials._fetch, threading.Event(), threading.Event(), []

    def slow(self):
        began.set()
        fetches.append(release.wait(5))
        return fetch(self)

    monkeypatch.setattr(AwsCredentials, "_fetch", slow)
    client = await through(rig, "bedrock", settings=SIGNED)
    chats = asyncio.gather(*(client.chat() for _ in range(8)))
    await asyncio.to_thread(began.wait, 5)
    assert (await client.send("GET", "/healthz")).status == 200
    release.set()
    assert {reply.content for reply in await chats} == {"Done."}
    assert fetches == [True]


async def token_server(rig, lifetimes):
    """Gives a token with each lifetime in turn, and then refuses."""
    given = []

    async def issue(request):
        given.append(request.path)
        if len(given) > len(lifetimes):
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": f"{TOKEN}-{len(given)}", "expires_in": lifetimes[len(given) - 1]})

    runner = web.ServerRunner(web.Server(issue))
    await runner.setup()
    rig.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/token"


@pytest.mark.parametrize(
    ("lifetimes", "used"),
    [([3600], [1, 1, 1]), ([60, 3600], [1, 2, 2]), ([60], [1, 1, 1])],
    ids=["kept", "renewed", "kept while renewal fails"],
)
async def test_vertex_with_a_service_account(rig, monkeypatch, tmp_path, lifetimes, used):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "p", "client_email": "weir@example.com"}
    file = tmp_path / "account.json"
    file.write_text(
        json.dumps(account | {"private_key": key.decode(), "token_uri": await token_server(rig, lifetimes)})
    )
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    client = await through(rig, "gemini", settings={"api_key": None, "project": "p"})
    for _ in used:
        await client.chat()
    assert [seen.headers["Authorization"] for seen in client.backend.requests] == [f"Bearer {TOKEN}-{n}" for n in used]


async def test_azure_with_a_managed_identity(rig, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_HEADER", "header")
    identity = await rig.backend(probes={"/token": {"access_token": TOKEN, "expires_on": "4102444800"}})
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{identity.url}/token")
    client = await through(rig, "azure", settings={"api_key": None})
    assert [(await client.chat()).content for _ in range(2)] == ["Done."] * 2
    assert client.backend.requests[1].headers["Authorization"] == f"Bearer {TOKEN}"
    assert identity.probed == ["/token"]
