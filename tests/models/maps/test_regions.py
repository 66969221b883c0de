import itertools

import cv2
import numpy as np
import pytest
from skimage import color, measure

from cortimap.core.choices import Palette
from cortimap.models.maps.colours import class_colours
from cortimap.models.maps.regions import SPECK_PIXELS, EvenScale, regions


@pytest.mark.parametrize("seed", range(4))
def test_regions_measure_as_in_scikit_image(seed):
    mask = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(60, 80)), (0, 0), 2) > 0.03
    expected = [
        one for one in measure.regionprops(measure.label(mask, connectivity=1)) if one.area >= SPECK_PIXELS
    ]
    found = regions(mask, "tumour", EvenScale(0.5))
    assert len(found) == len(expected) > 1
    for region, other in zip(found, sorted(expected, key=lambda one: -one.area), strict=True):
        assert (region.area_pixels, region.area_mm2) == (other.area, other.area / 4)
        assert 2 * region.diameter_mm == pytest.approx(other.feret_diameter_max, abs=1)
        outer, *holes = (cv2.contourArea(np.float32(ring)) for ring in (region.outline, *region.holes))
        assert outer - sum(holes) == other.area


@pytest.mark.parametrize("labels", [range(1, 13), range(9, 17), range(10, 130, 10)])
def test_classes_of_ones_own_get_colours_that_can_be_told_apart(labels):
    for palette in Palette:
        colours = class_colours({label: f"class {label}" for label in labels}, palette)
        lab = color.rgb2lab(np.array(list(colours.values())) / 255)
        assert min(color.deltaE_ciede2000(a, b) for a, b in itertools.combinations(lab, 2)) > 10
