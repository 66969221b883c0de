"""The taught protocol: simulated clicks on a new patient's labelled pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from ...core.tissue import UNLABELLED, Role, with_role
from ...models.card import ModelCard
from ...models.model import Model
from ...models.rules import TeachingPoint
from ...models.teaching.learning import lessons_from, teach
from ..datasets.cohort import Labelled

DRAWS = 10
CLEARANCE = 10  # Pixels this near a click are not scored.


class Scenario(NamedTuple):
    clicks: int  # Per tissue.
    tissues: tuple[str, ...] = ()  # Empty: all.
    one_wrong: bool = False
    more_harmless: int = 0  # Further clicks on each harmless tissue. The scored pixels stay the same.

    @property
    def name(self) -> str:
        tissues = f"{' and '.join(self.tissues)} only" if self.tissues else "per tissue"
        more = f", {self.more_harmless} more harmless" if self.more_harmless else ""
        return f"{self.clicks} {tissues}{', one wrong' if self.one_wrong else ''}{more}"


def scenarios(clicks: int, card: ModelCard) -> list[Scenario]:
    """The ways of teaching that are scored, with the main one first."""
    others = [Scenario(count) for count in (1, 2, 3, 5) if count != clicks]
    others.append(Scenario(clicks, one_wrong=True))
    harmless, critical = (
        tuple(card.classes[label] for label in with_role(role, card.roles))
        for role in (Role.HARMLESS, Role.CRITICAL)
    )
    if harmless and critical:
        others += [Scenario(clicks, harmless + critical), Scenario(clicks, harmless)]
    return [Scenario(clicks), *others]


def taught_models(
    base: Model, labelled: Labelled, scenario: Scenario, seed: int
) -> Iterator[tuple[Model, np.ndarray]]:
    """For each draw, the taught model and the labels that remain to be scored."""
    cube, labels = labelled
    classes = base.card.classes
    wanted = {
        label: name for label, name in classes.items() if name in scenario.tissues or not scenario.tissues
    }
    for draw in range(DRAWS):
        random, points, further = np.random.default_rng([seed, draw]), [], []
        for label, name in wanted.items():
            more = scenario.more_harmless * (base.card.roles.get(label) == Role.HARMLESS)
            places = random.permutation(np.argwhere(labels == label))[: scenario.clicks + more]
            own = [TeachingPoint(row=row, column=column, tissue=name) for row, column in places.tolist()]
            points += own[: scenario.clicks]
            further += own[scenario.clicks :]
        if not points:
            return
        if scenario.one_wrong:
            slip = points[random.integers(len(points))]
            slip.tissue = str(random.choice([name for name in classes.values() if name != slip.tissue]))
        unclicked = np.ones(cube.shape, bool)
        unclicked[[point.row for point in points], [point.column for point in points]] = False
        scored = np.where(
            np.asarray(distance_transform_edt(unclicked)) > CLEARANCE, labels, np.uint8(UNLABELLED)
        )
        if scored.any():
            yield teach(base, cube, lessons_from(base, cube, points + further)), scored
