import numpy as np

from cortimap.navigation.placed_map import PlacedMap


def sheet(pixel_mm):
    return np.moveaxis(np.indices((1, 40, 40))[::-1, 0], 0, -1) * pixel_mm


def test_a_coarse_voxel_keeps_a_speck_of_tumour():
    labels = np.ones((40, 40), np.uint8)
    labels[10, 20], labels[30, 20] = 2, 3
    volume = PlacedMap(sheet(0.2), labels).on_grid((5, 5, 2), np.diag([2.0, 2, 2, 1]), [2])
    assert np.argwhere(volume > 1).tolist() == [[2, 1, 0]]


def test_fine_voxels_are_filled_but_not_across_what_is_hidden():
    points = sheet(1.0)
    points[20:, :, 2] = 15
    volume = PlacedMap(points, np.ones((40, 40), np.uint8)).on_grid(
        (79, 79, 31), np.diag([0.5, 0.5, 0.5, 1]), []
    )
    assert volume[:, :39, 0].all()
    assert not volume[..., 1:30].any()
