import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cortimap.core.tissue import BRAIN_CLASSES, HEALTHY, TUMOUR, UNDECIDED
from cortimap.models.maps.colours import class_colours
from cortimap.models.maps.drawing import outlined, smooth_labels


def contradiction(labels, drawn):
    """The furthest, in cube pixels, that a drawn label lies from a cube pixel which has it."""
    gaps = [
        np.maximum(
            np.abs((np.arange(fine)[:, None] + 0.5) * coarse / fine - np.arange(coarse) - 0.5) - 0.5, 0
        )
        for coarse, fine in zip(labels.shape, drawn.shape, strict=True)
    ]
    distances = np.hypot(gaps[0][:, None, :, None], gaps[1][None, :, None, :])
    return np.where(drawn[..., None, None] == labels, distances, np.inf).min(axis=(2, 3)).max()


@given(
    labels=arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=8),
        elements=st.sampled_from([0, 1, 2, 255]),
        fill=st.nothing(),
    ),
    zoom=st.floats(1, 7),
)
def test_what_is_drawn_lies_within_half_a_pixel_of_its_label(labels, zoom):
    assert (
        contradiction(labels, smooth_labels(labels, np.rint(np.multiply(labels.shape, zoom)).astype(int)))
        <= 0.5
    )
    assert np.array_equal(smooth_labels(labels, np.multiply(labels.shape, 5))[2::5, 2::5], labels)


def test_a_staircase_becomes_a_line_and_a_speck_stays():
    def below_line(zoom):
        y, x = (np.indices((20 * zoom, 30 * zoom)) + 0.5) / zoom
        return (y > 5.17 + x / 3).astype(np.uint8)

    labels, truth = below_line(1), below_line(9)
    blocks = labels.repeat(9, 0).repeat(9, 1)
    assert np.sum(smooth_labels(labels, truth.shape) != truth) < np.sum(blocks != truth) / 3
    labels[2, 20] = 2
    assert np.sum(smooth_labels(labels, truth.shape) == 2) > 81 / 3


def test_borders_are_solid_insides_faint_and_the_undecided_hatched():
    labels = np.repeat(np.array([[HEALTHY, TUMOUR, UNDECIDED]], np.uint8), 4, axis=1).repeat(3, axis=0)
    row = outlined(np.full((15, 60, 3), 100, np.uint8), labels, BRAIN_CLASSES)[7].tolist()
    colours = class_colours(BRAIN_CLASSES)
    assert [tuple(row[x]) for x in (19, 20, 39)] == [colours[HEALTHY], colours[TUMOUR], colours[TUMOUR]]
    assert 100 < row[30][0] < 140
    assert sorted(map(tuple, row[40:])) == [colours[UNDECIDED]] * 2 + [(100, 100, 100)] * 18
