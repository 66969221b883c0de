import locale
import subprocess

import cv2
import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import trimesh
from pydicom.sr.codedict import codes
from scipy.spatial import KDTree

from cortimap.navigation.plan import Plan
from craniotomy import Scope, brain, by_points, oblique_image
from support import refusal, succeed

SPACING = (0.9, 1.1, 1.4)


@pytest.fixture(scope="module")
def taken(still):
    """A registered snapshot's folder, one that is not, and where the tumour on its map truly lies."""
    scope = Scope(brain("sphere"), np.random.default_rng(2), 20, (100, 170))
    visible, unplaced = scope.visible(samples=80_000)[0], still.ok("POST", "/v1/snapshots")["name"]
    stl = trimesh.Trimesh(scope.brain.vertices, scope.brain.faces).export(file_type="stl")
    still.ok("PUT", "/v1/registration/surface?system=LPS", content=stl)
    still.ok("PUT", "/v1/registration/points", by_points(scope.pairs(visible)))
    folder = still.data / "snapshots" / still.ok("POST", "/v1/snapshots")["name"]
    points = scope.brain.sampled(scope.random, 200_000)
    pixels = np.rint(scope.project(points)).astype(int).clip(0, (99, 169))
    return folder, folder.with_name(unplaced), points[np.load(folder / "labels.npy")[*pixels.T] == 2]


@pytest.fixture(scope="module")
def scan():
    return oblique_image(brain("sphere").centre - (0, 0, 8), (110, 96, 60), SPACING)[0]


@pytest.fixture(scope="module")
def series(scan, tmp_path_factory):
    """The scan as DICOM slices, written by ITK, under names that are not in their order."""
    folder, writer = tmp_path_factory.mktemp("series"), sitk.ImageFileWriter()
    before = locale.setlocale(locale.LC_ALL)
    writer.KeepOriginalImageUIDOn()
    axes = np.reshape(scan.GetDirection(), (3, 3)).T
    for number in range(scan.GetDepth()):
        one = sitk.Cast(scan[:, :, number], sitk.sitkInt16)
        tags = {
            "0008|0060": "MR",
            "0010|0010": "Test^Case",
            "0010|0020": "P1",
            "0020|000d": "1.2.3",
            "0020|000e": "1.2.3.4",
            "0020|0052": "1.2.3.5",
            "0018|0050": "1.4",
            "0020|0032": "\\".join(f"{x:.5f}" for x in scan.TransformIndexToPhysicalPoint((0, 0, number))),
            "0020|0037": "\\".join(f"{x:.8f}" for x in axes[:2].ravel()),
        }
        for tag, value in tags.items():
            one.SetMetaData(tag, value)
        writer.SetFileName(folder / f"{number * 7 % 60}.dcm")
        writer.Execute(one)
    locale.setlocale(locale.LC_ALL, before)  # The writer leaves it at C, in which files are read as ASCII.
    return folder


def assert_within_a_voxel(found, tumour):
    assert KDTree(tumour).query(found)[0].max() < max(SPACING)
    assert KDTree(found).query(tumour)[0].max() < max(SPACING)


@pytest.mark.parametrize(
    ("reference", "out"), [("mri.nii.gz", "map.nii.gz"), ("mri.nrrd", "map.nii"), ("mri.nii", "map.seg.nrrd")]
)
def test_itk_finds_the_tumour_on_an_oblique_scans_grid(taken, scan, tmp_path, reference, out):
    sitk.WriteImage(scan, tmp_path / reference)
    succeed("export", taken[0], "--reference", tmp_path / reference, "--out", tmp_path / out)
    labels = sitk.ReadImage(tmp_path / out)
    assert labels.GetSize() == scan.GetSize()
    assert labels.GetOrigin() + labels.GetDirection() == pytest.approx(
        scan.GetOrigin() + scan.GetDirection(), abs=1e-3
    )
    voxels = np.argwhere(sitk.GetArrayFromImage(labels) == 2)[:, ::-1].tolist()
    assert_within_a_voxel([labels.TransformIndexToPhysicalPoint(voxel) for voxel in voxels], taken[2])
    assert b"SIMULATED" in (tmp_path / out).read_bytes() or "SIMULATED" in labels.GetMetaData("descrip")


def test_the_mesh_is_coloured_and_lies_on_the_brain(taken, tmp_path):
    succeed("export", taken[0], "--out", tmp_path / "map.ply")
    vertices, faces, _, colours, _ = cv2.loadMesh(str(tmp_path / "map.ply"))
    tumour = np.abs(255 * colours.reshape(-1, 3) - (255, 194, 10)).max(axis=1) < 1
    assert len(faces) > 10_000
    assert_within_a_voxel(vertices.reshape(-1, 3)[tumour], taken[2])


def test_a_segmentation_refers_to_the_series_and_lies_in_its_frame(taken, series, program, tmp_path):
    succeed("export", taken[0], "--reference", series, "--out", tmp_path)
    verdict = subprocess.run(
        [program("dciodvfy"), tmp_path / "tissue-map.dcm"], capture_output=True, text=True
    ).stderr
    assert "Error" not in verdict, verdict
    found = pydicom.dcmread(tmp_path / "tissue-map.dcm")
    assert (found.FrameOfReferenceUID, found.ReferencedSeriesSequence[0].SeriesInstanceUID) == (
        "1.2.3.5",
        "1.2.3.4",
    )
    (segment,) = (item for item in found.SegmentSequence if item.SegmentLabel == "tumour")
    assert segment.SegmentedPropertyTypeCodeSequence[0].CodeValue == codes.SCT.Neoplasm.value
    assert segment.RecommendedDisplayCIELabValue
    shared, points = found.SharedFunctionalGroupsSequence[0], []
    assert shared.PixelMeasuresSequence[0].SpacingBetweenSlices == pytest.approx(1.4, abs=1e-4)
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = np.array([down, across]) * np.c_[list(shared.PixelMeasuresSequence[0].PixelSpacing)]
    for frame, mask in zip(found.PerFrameFunctionalGroupsSequence, found.pixel_array, strict=True):
        if frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber == segment.SegmentNumber:
            points += [
                *(np.argwhere(mask) @ steps + np.array(frame.PlanePositionSequence[0].ImagePositionPatient))
            ]
    assert_within_a_voxel(points, taken[2])


def test_a_segmentations_tumour_is_a_plan(series):
    slices = sorted(map(pydicom.dcmread, series.iterdir()), key=lambda one: one.ImagePositionPatient[2])
    masks = np.zeros((60, 96, 110), np.uint8)
    masks[20:30, 40:60, 10:30], masks[:10, :20, :20] = 2, 1
    segments = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, name in ((1, "Ventricle"), (2, "Tumor"))
    ]
    made = highdicom.seg.Segmentation(
        slices, masks, "BINARY", segments, highdicom.UID(), 1, highdicom.UID(), 1, *"abcd"
    )
    made.save_as(path := series.parent / "plan.dcm")
    axes = np.reshape(slices[0].ImageOrientationPatient, (2, 3))
    middle = (
        np.mean([one.ImagePositionPatient for one in slices[24:26]], axis=0) + (19.5 * 0.9, 49.5 * 1.1) @ axes
    )
    assert Plan.parse(path.read_bytes()).mesh.vertices.mean(axis=0) == pytest.approx(middle, abs=0.1)


def test_what_cannot_be_placed_is_refused(taken, scan, series, tmp_path):
    sitk.WriteImage(scan, nifti := tmp_path / "mri.nii")
    sitk.WriteImage(oblique_image(np.full(3, 500), (9, 9, 9))[0], far := tmp_path / "far.nii")
    for cause, *options in (
        ("not registered", taken[1], "--reference", nifti, "--out", tmp_path / "map.nii"),
        ("outside the volume", taken[0], "--reference", far, "--out", tmp_path / "map.nii"),
        ("must refer to a series", taken[0], "--reference", nifti, "--out", tmp_path / "map.dcm"),
        (
            "is of the patient P1",
            taken[0],
            "--reference",
            series,
            "--out",
            tmp_path / "map.dcm",
            "--patient-id",
            "P2",
        ),
        ("one of the inputs", taken[0], "--reference", nifti, "--out", nifti),
        ("needs --reference", taken[0], "--out", tmp_path / "map.nii"),
    ):
        assert cause in refusal("export", *options)
    assert not list(tmp_path.glob("map.*"))
