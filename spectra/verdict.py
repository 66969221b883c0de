"""One verdict per sample, from the grades of its scans."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel, Field

from ..core.tables import as_text_cell
from ..core.tissue import UNDECIDED
from .grader import Assessment, Grade, Grader, decide
from .preparation import replicates


class Verdict(BaseModel):
    sample: str
    subject: str = ""
    grade: str | None
    reason: str | None = Field(description="Why there is no grade.")
    scans: int
    votes: dict[str, int] = Field(description="Scans by grade. A model that joins replicates casts one vote.")
    agreement: float | None = Field(description="The share of the votes that go to the likeliest grade.")
    probabilities: dict[str, float] | None = Field(description="The mean over the graded scans.")
    rows: list[int] = Field(description="Its scans, as indices into the grades.")

    @property
    def text(self) -> str:
        """The verdict in one line, without the sample's name."""
        result = grade_text(self)
        if len(self.rows) == 1:
            return result + f", from the median of {self.scans} scans" * (self.scans > 1)
        counts = [f"{count} {name}" for name, count in self.votes.items() if count]
        if ungraded := len(self.rows) - sum(self.votes.values()):
            counts.append(f"{ungraded} without a grade")
        agreement = f", {self.agreement:.0%} agree" if self.grade else ""
        return f"{result}; {self.scans} scans{agreement}: {', '.join(counts)}"


def grade_text(graded: Grade | Verdict) -> str:
    """Return a grade with its probabilities, or why there is none."""
    shares = ", ".join(f"{name} {share:.2f}" for name, share in (graded.probabilities or {}).items())
    return f"{graded.grade} ({shares})" if graded.grade else f"no grade, because {graded.reason}"


def pooled_grade(
    probabilities: np.ndarray, shown: np.ndarray, labels: np.ndarray, second_stage: Sequence[int]
) -> tuple[np.ndarray, int]:
    """Return the (classes,) mean of the graded scans' probabilities and its label, or zeros and UNDECIDED."""
    if (graded := shown != UNDECIDED).any():
        mean = probabilities[graded].mean(axis=0)
        return mean, int(decide(mean[None], labels, second_stage)[0])
    return np.zeros(len(labels)), UNDECIDED


def verdicts_of(grader: Grader, assessment: Assessment) -> list[Verdict]:
    """Return each sample's verdict. It has a grade if half of its scans have one, and most of those agree."""
    classes, shown, verdicts = grader.card.classes, assessment.shown, []
    for rows in replicates(assessment.spectra):
        mean, label = pooled_grade(
            assessment.probabilities[rows], shown[rows], grader.labels, grader.card.second_stage
        )
        votes = {classes[each]: int(np.sum(shown[rows] == each)) for each in grader.labels}
        graded, first = sum(votes.values()), assessment.spectra[rows[0]]
        agreement, reason = votes[classes[label]] / graded if graded else None, None
        if 2 * graded < len(rows):
            ((reason, count),) = Counter(filter(None, (assessment.reasons[row] for row in rows))).most_common(
                1
            )
            if len(rows) > 1:
                reason = f"most of its scans have none ({count} because {reason})"
        elif 2 * votes[classes[label]] <= graded:
            reason = "its scans disagree"
        verdicts.append(
            Verdict(
                sample=(first.sample if len(rows) > 1 else "") or first.name,
                subject=first.subject,
                grade=None if reason else classes[label],
                reason=reason,
                scans=sum(assessment.spectra[row].scans for row in rows),
                votes=votes,
                agreement=agreement if len(rows) > 1 else None,
                probabilities=None if reason else dict(zip(votes, mean.tolist(), strict=True)),
                rows=rows,
            )
        )
    return verdicts


def verdicts_csv(verdicts: Sequence[Verdict]) -> bytes:
    """Return a UTF-8 CSV with one row per sample."""
    names = list(verdicts[0].votes)
    header = ["sample", "subject", "grade", "reason", "scans", "agreement"]
    return _csv(
        [*header, *(f"scans {name}" for name in names), *(f"probability {name}" for name in names)],
        (
            [
                *(getattr(verdict, key) for key in header),
                *verdict.votes.values(),
                *map((verdict.probabilities or {}).get, names),
            ]
            for verdict in verdicts
        ),
    )


def grades_csv(grades: Sequence[Grade], verdicts: Sequence[Verdict]) -> bytes:
    """Return a UTF-8 CSV with one row per scan, sample by sample."""
    names = list(verdicts[0].votes)
    return _csv(
        ["name", "sample", "x", "y", "grade", "reason", *(f"probability {name}" for name in names)],
        (
            [
                grade.name,
                verdict.sample,
                *(grade.position or (None, None)),
                grade.grade,
                grade.reason,
                *map((grade.probabilities or {}).get, names),
            ]
            for verdict in verdicts
            for grade in (grades[row] for row in verdict.rows)
        ),
    )


def _csv(header: list[str], rows: Iterable[list[object]]) -> bytes:
    def cell(value: object) -> object:
        return (
            as_text_cell(value)
            if isinstance(value, str)
            else round(value, 4)
            if isinstance(value, float)
            else value
        )

    csv.writer(text := io.StringIO()).writerows([header, *(map(cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read "cm⁻¹".
