"""Names that users choose among. They live here so that `--help` needs no heavy import."""

from enum import StrEnum


class Kind(StrEnum):
    SVM = "svm"
    FOREST = "forest"
    CNN3D = "cnn3d"
    CNN_LIVE = "cnn-live"

    @property
    def is_network(self) -> bool:
        return self in (Kind.CNN3D, Kind.CNN_LIVE)


class Protocol(StrEnum):
    UNSEEN_PATIENT = "unseen-patient"
    UNSEEN_CAPTURE = "unseen-capture"
    WITHIN_PATIENT = "within-patient"
    TAUGHT = "taught"


class Palette(StrEnum):
    ACCESSIBLE = "accessible"
    PAPER = "paper"


class PixelFormat(StrEnum):
    BITS_8 = "8"
    BITS_10 = "10"
    PACKED_10 = "10p"
    BITS_16 = "16"


class ExportFormat(StrEnum):
    FRAMES = "frames"
    CUBES = "cubes"
    MP4 = "mp4"
    DICOM = "dicom"
