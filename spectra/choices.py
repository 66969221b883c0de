"""The named options of the spectra commands. The command line imports them, so nothing heavy is imported."""

from enum import StrEnum


class Technique(StrEnum):
    RAMAN = "raman"
    FTIR = "ftir"


class Baseline(StrEnum):
    NONE = "none"
    RUBBER_BAND = "rubber-band"
    POLYNOMIAL = "polynomial"
    ALS = "als"
    EMSC = "emsc"


class Scaling(StrEnum):
    NONE = "none"
    MIN_MAX = "min-max"
    Z_SCORE = "z-score"
    SNV = "snv"


class Substance(StrEnum):
    SILICON = "silicon"
    POLYSTYRENE = "polystyrene"
    PARACETAMOL = "paracetamol"
    CYCLOHEXANE = "cyclohexane"


class SpectraProtocol(StrEnum):
    UNSEEN_SUBJECT = "unseen-subject"
    UNSEEN_INSTRUMENT = "unseen-instrument"
    UNSEEN_SITE = "unseen-site"
    UNSEEN_DATE = "unseen-date"
    ONE_PER_CLASS = "one-per-class"
    RANDOM = "random"
