"""Names that users choose among, and defaults. They live here so that `--help` needs no heavy import."""

from enum import StrEnum

# Defaults of map training, for the commands and for `Recipe`.
MAX_PIXELS = 200_000
BALANCE = 0.5
CLICKS = 3


class Kind(StrEnum):
    SVM = "svm"
    FOREST = "forest"
    CNN3D = "cnn3d"
    CNN_LIVE = "cnn-live"

    @property
    def is_network(self) -> bool:
        return self in (Kind.CNN3D, Kind.CNN_LIVE)


class BandAxis(StrEnum):
    FIRST = "first"
    LAST = "last"


class Protocol(StrEnum):
    UNSEEN_PATIENT = "unseen-patient"
    UNSEEN_CAPTURE = "unseen-capture"
    WITHIN_PATIENT = "within-patient"
    TAUGHT = "taught"
    CHANGING = "changing"

    @property
    def is_taught(self) -> bool:
        return self in (Protocol.TAUGHT, Protocol.CHANGING)

    @property
    def is_the_papers(self) -> bool:
        return self in (Protocol.UNSEEN_CAPTURE, Protocol.WITHIN_PATIENT)


class SpectraKind(StrEnum):
    AUTO = "auto"
    # CLARA and its baselines.
    CLARA = "clara"
    PCA_SVM = "pca-svm"
    PCA_LDA = "pca-lda"
    LDA = "lda"
    ANN = "ann"
    CNN = "cnn"
    # The FTIR paper's, which has LDA too.
    SVM = "svm"
    LOGISTIC = "logistic"
    TREE = "tree"
    FOREST = "forest"
    BAYES = "bayes"
    FNN2 = "fnn2"
    FNN4 = "fnn4"
    FNN8 = "fnn8"
    RNN = "rnn"
    FTIR_CNN = "ftir-cnn"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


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
    PERFUSION = "perfusion"
    MP4 = "mp4"
    DICOM = "dicom"
