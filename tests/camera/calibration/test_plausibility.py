import numpy as np
import pytest

from cortimap.camera.calibration.plausibility import check_covered, dark_doubt, white_doubt
from cortimap.camera.calibration.references import Reference, read_reference
from cortimap.camera.simulation.optics import drape_reflectance
from cortimap.core.errors import InputError


def test_a_real_dark_passes_and_a_real_dim_field_does_not(shared, real_calibration):
    sensor = real_calibration.sensor.model_copy(update={"origin": (3, 0)})
    assert dark_doubt(sensor, read_reference(shared / "mosaics" / "dark.tif")) is None
    with pytest.raises(InputError, match="has seen light"):
        check_covered(sensor, read_reference(shared / "mosaics" / "dim-flat.tif"))
    assert white_doubt(real_calibration.sensor, real_calibration.white, None, [], new_light=False) is None


@pytest.mark.parametrize(("exposure", "cause"), [(0.8, "reaches only"), (2.5, "dyed cloth")])
def test_a_drape_is_doubted_as_a_first_white_and_under_a_new_light(scene, exposure, cause):
    white, dark, sensor = scene.reference("white"), scene.reference("dark"), scene.sensor
    cells = np.linalg.solve(sensor.matrix, drape_reflectance(sensor.wavelengths))
    tint = np.tile(cells.reshape(5, 5), (101, 171))[: scene.frame_shape[0], : scene.frame_shape[1]]
    drape = Reference((14 + exposure * tint * (white.pixels - 14.0)).astype(np.uint16), "drape")
    assert cause in white_doubt(sensor, drape, dark, [], new_light=False)
    assert "far darker" in white_doubt(sensor, drape, dark, [white], new_light=True)
    scene.theatre_lamps = 0.25
    assert white_doubt(sensor, scene.reference("white"), dark, [white], new_light=True) is None
