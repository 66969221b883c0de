import json
import os
import re
import socket
import subprocess

from support import CORTIMAP, ROOT, eventually

DEPLOY = ROOT / "deploy"


def output(*command, **keywords):
    result = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_systemd_accepts_the_unit_and_finds_it_hardened(program, tmp_path):
    unit = tmp_path / "cortimap.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/cortimap/bin/cortimap", CORTIMAP))
    assert unit.name not in output(program("systemd-analyze"), "verify", unit)
    assert "OK" in output(program("systemd-analyze"), "security", "--offline=true", "--threshold=25", unit)


def test_the_service_tells_systemd_that_it_is_ready_and_alive(serve_simulator, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0cortimap-{os.getpid()}")
        listener.settimeout(10)
        serve_simulator(environment={"NOTIFY_SOCKET": f"@cortimap-{os.getpid()}"})
        assert {listener.recv(100) for _ in range(4)} == {b"READY=1", b"WATCHDOG=1"}


def test_the_usb_setting_is_applied_by_tmpfiles(program, tmp_path):
    limit = tmp_path / "sys/module/usbcore/parameters/usbfs_memory_mb"
    limit.parent.mkdir(parents=True)
    limit.write_text("9")
    output(program("systemd-tmpfiles"), "--create", f"--root={tmp_path}", DEPLOY / "usbfs-memory.conf")
    assert limit.read_text() == "0"


def test_compose_accepts_its_file(program):
    resolved = output(
        program("docker-compose"), "--file", DEPLOY / "compose.yaml", "--profile", "cuda", "config"
    )
    assert {name for name in re.findall(r"dockerfile: (\S+)", resolved) if (ROOT / name).exists()} == {
        "deploy/Dockerfile",
        "deploy/Dockerfile.cuda",
    }


def test_the_alert_rules_fire_on_metrics_that_the_service_has(program, serve_simulator, tmp_path):
    metrics = serve_simulator().get("/metrics").text
    assert all(name in metrics for name in re.findall(r"cortimap_\w+", (DEPLOY / "alerts.yaml").read_text()))
    series = {"cortimap_case_open": "1x10", "cortimap_map_fresh": "1x4 0x5"}
    alert = {
        "exp_labels": {"severity": "critical"},
        "exp_annotations": {"summary": "There is no fresh map during a case."},
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"eval_time": time, "alertname": "CortimapNoMapDuringCase", "exp_alerts": alerts}
            for time, alerts in (("3m", []), ("8m", [alert]))
        ],
    }
    (tmp_path / "test.yaml").write_text(
        json.dumps({"rule_files": [str(DEPLOY / "alerts.yaml")], "tests": [test]})
    )
    assert "SUCCESS" in output(program("promtool"), "test", "rules", tmp_path / "test.yaml")


def test_the_kiosk_opens_the_console_and_opens_it_again(program, serve_simulator, tmp_path):
    output(program("shellcheck"), DEPLOY / "kiosk.sh", ROOT / ".ci" / "run")
    address, log = str(serve_simulator().base_url), tmp_path / "calls"
    with (
        log.open("w") as calls,
        subprocess.Popen(
            [DEPLOY / "kiosk.sh", address], env=os.environ | {"BROWSER": "echo"}, stdout=calls
        ) as kiosk,
    ):
        try:
            eventually(lambda: log.read_text().count(address) > 1)
        finally:
            kiosk.kill()
    assert log.read_text().startswith("--kiosk")
