import asyncio
import re
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import websockets
from websockets.exceptions import InvalidStatus

from cortimap.core.errors import InputError
from cortimap.service.settings import Settings, load_settings
from support import ROOT, unpack

WATCH, CONTROL = "watch-0123456789abc", "control-0123456789abc"
TOKENS = {"CORTIMAP_WATCH_TOKEN": WATCH, "CORTIMAP_CONTROL_TOKEN": CONTROL}


def test_a_page_from_another_origin_can_neither_read_nor_control(still):
    own = str(still.base_url).rstrip("/")
    assert still.base_url.host == "127.0.0.1"
    assert still.get("/v1/state", headers={"Origin": own}).is_success
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example"},
    ):
        assert {
            still.get("/v1/state", headers=headers).status_code,
            still.post("/v1/case", headers=headers).status_code,
        } == {403}
    with pytest.raises(InvalidStatus, match="403"):
        still.websocket(origin="http://other.example")


def test_every_route_keeps_out_those_without_its_permission(serve_simulator):
    server, statuses = serve_simulator(environment=TOKENS), {}
    for template, methods in server.ok("GET", "/openapi.json")["paths"].items():
        for method in methods:
            answers = (
                server.request(method, re.sub(r"\{\w+\}", "1", template), headers=headers).status_code
                for headers in ({}, {"Authorization": f"Bearer {WATCH}"})
            )
            statuses[method, template] = tuple(answers)
    assert {path for (_, path), (anyone, _) in statuses.items() if anyone != 401} == {"/healthz", "/readyz"}
    assert {
        path for (method, path), (_, watcher) in statuses.items() if method != "get" and watcher != 403
    } == {
        "/v1/classify",
        "/v1/spectra/classify",
        "/v1/navigation/points",
        "/v1/live/hold",
    }


def test_names_cannot_lead_out_of_the_data_folder(still, svm):
    for name in ("..%2F..%2Fm", "%2Ftmp%2Fm", "..", "a%5Cb", ".hidden"):
        assert still.put(f"/v1/models/{name}", content=svm.content).is_client_error
        assert still.get(f"/v1/recordings/{name}").is_client_error
    assert still.get("/console/%2e%2e/app.py").status_code == 404
    assert not list(still.data.parent.rglob("*.onnx"))


def test_bodies_over_the_limit_are_refused_before_they_are_read(still):
    with socket.create_connection((still.base_url.host, still.base_url.port), 10) as connection:
        connection.sendall(
            b"POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(100)
    unannounced = (b" " * 2**16 for _ in range(20))
    assert (
        still.post("/v1/case", content=unannounced, headers={"Content-Type": "application/json"}).status_code
        == 413
    )


def test_tokens_and_tls(serve, models, program, tmp_path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "cert",
        *subject,
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=tmp_path / "cert")
    server = serve(
        "--model",
        models / "svm.onnx",
        "--tls-cert",
        "cert",
        "--tls-key",
        "key",
        environment=TOKENS,
        verify=trust,
    ).ready()
    for token, statuses in (
        (None, (401, 401)),
        ("wrong", (401, 401)),
        (WATCH, (200, 403)),
        (CONTROL, (200, 201)),
    ):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        assert (
            server.get("/v1/state", headers=headers).status_code,
            server.post("/v1/case", headers=headers).status_code,
        ) == statuses

    async def first_packet(**options):
        """The threaded client reads and writes its TLS socket at once, which now and then loses the request."""
        address = f"wss://127.0.0.1:{server.base_url.port}/v1/live/stream"
        async with websockets.connect(address, ssl=trust, proxy=None, **options) as stream:
            return unpack(await stream.recv())

    with ThreadPoolExecutor(1) as thread:  # Playwright keeps an event loop running in this one.
        with pytest.raises(InvalidStatus):
            thread.submit(asyncio.run, first_packet()).result()
        watching = first_packet(subprotocols=["cortimap", f"bearer.{WATCH}"])
        assert thread.submit(asyncio.run, watching).result()["state"]["case"]
    assert "0123456789abc" not in server.log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "two different tokens"),
        ({"watch_token": WATCH, "control_token": "short"}, "at least 16"),
        ({"watch_token": WATCH, "control_token": CONTROL}, "--tls-proxy"),
        (
            {"watch_token": WATCH, "control_token": CONTROL, "tls_proxy": True, "igtl_port": 18944},
            "--igtl-peer",
        ),
    ],
)
def test_other_addresses_need_tokens_tls_and_peers(flags, cause):
    with pytest.raises(InputError, match=cause):
        load_settings({"model": ["m.onnx"], "host": "0.0.0.0"} | flags)


def test_flags_overrule_the_environment_which_overrules_the_file(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text(
        'model = "m.onnx"\nport = 1\nfps = 1\nidle-minutes = 1\nsource = "simulator"\n'
    )
    monkeypatch.setenv("CORTIMAP_PORT", "2")
    monkeypatch.setenv("CORTIMAP_FPS", "2")
    settings = load_settings({"port": 3, "fps": None}, tmp_path / "c.toml")
    assert (settings.port, settings.fps, settings.idle_minutes) == (3, 2, 1)
    assert (settings.model, settings.source) == ([tmp_path / "m.onnx"], "simulator")
    (tmp_path / "c.toml").write_text(r'white = "C:\temp\new.tif"')
    with pytest.raises(InputError, match="backslash"):
        load_settings({}, tmp_path / "c.toml")
    (tmp_path / "c.toml").write_text("whtie = 'w.tif'")
    with pytest.raises(InputError, match="did you mean 'white'"):
        load_settings({}, tmp_path / "c.toml")


def test_the_sample_configuration_names_every_setting(tmp_path):
    text = re.sub(r"(?m)^# (\w+ = )", r"\1", (ROOT / "deploy" / "cortimap.toml").read_text())
    (tmp_path / "c.toml").write_text(text)
    assert load_settings({}, tmp_path / "c.toml").model_fields_set == set(Settings.model_fields)


def test_schemathesis_finds_no_fault(serve_simulator, tmp_path):
    server = serve_simulator("--fps", 30)
    server.ok("POST", "/v1/case")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.base_url}/openapi.json",
        "--checks",
        checks,
    ]
    options = [
        "--max-examples",
        "8",
        "--generation-deterministic",
        "--phases",
        "examples,coverage,fuzzing",
        "--no-color",
    ]
    # 503 is the documented answer while there is no fresh map.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "503"]\n'
    )
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert "Traceback" not in server.log
