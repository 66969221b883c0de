import re
from pathlib import Path

from cortimap.camera.wavelengths import SLIM_BRAIN_NM
from support import StandIn, eventually, run

BAND = "<virtual_band><wavelength_nm>{}</wavelength_nm><coefficients>1, 0, 0, 0</coefficients></virtual_band>"
SENSOR_XML = re.sub(
    r"(?s)<virtual_band>.*</virtual_band>",
    "".join(map(BAND.format, SLIM_BRAIN_NM)),
    (Path(__file__).parents[1] / "sensor.xml").read_text(),
)


def test_the_service_takes_its_sensor_from_the_camera_and_refuses_another(serve, models, tmp_path):
    camera = StandIn(tmp_path)
    (tmp_path / "sens_calib.dat").write_text(SENSOR_XML + "\0")
    server = serve("--model", models / "unmarked.onnx", "--source", "ximea", environment=camera.environment)
    eventually(lambda: server.get("/v1/camera/exposure").is_success, 30)
    assert server.state["source"]["origin"] == "LIVE"
    camera.set(fault="unplugged", params={"device_sens_sn": "9.9.9.9"})
    eventually(lambda: "no camera is connected" in (server.state["reason"] or ""), 30)
    camera.set(fault=None)
    eventually(lambda: "the camera has sensor 9.9.9.9" in (server.state["reason"] or ""), 30)


def test_without_the_module_the_way_to_get_it_is_named(models, tmp_path):
    status, _, errors = run("serve", "--model", models / "svm.onnx", "--source", "ximea", "--data", tmp_path)
    assert (status, "api/Python/v3/ximea" in errors) == (2, True)
