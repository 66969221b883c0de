"""Random sequences of all that a team, a crash and the clock can do, against a plain account of what must hold."""

import itertools
import shutil
import sys
from dataclasses import dataclass, field, replace

import numpy as np
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cortimap.models.model import Model
from support import deep_inside, eventually
from theatre import Theatre

DEFAULT_EXPOSURE = 70_000
TISSUES = {1: "healthy", 2: "tumour", 5: "dura"}


@dataclass(frozen=True)
class Taken:
    """A reference. Those of the start-up have no time."""

    time: str | None = None
    exposure: float = DEFAULT_EXPOSURE
    lamps: bool = False


@dataclass
class Expected:
    """What is in force for one patient."""

    references: dict = field(default_factory=lambda: {"dark": Taken(), "white": Taken()})
    offers: dict = field(default_factory=dict)
    exposure: float = DEFAULT_EXPOSURE
    model: str = "unmarked"
    plain: bool = False
    points: list = field(default_factory=list)
    recording: bool = False
    light_alarm: bool = False

    def reason(self):
        if missing := {"dark", "white"} - set(self.references):
            return "references-unconfirmed" if missing & set(self.offers) else "references-missing"
        if self.references["white"].exposure != self.exposure:
            return "references-mismatched"
        return "light-changed" if self.light_alarm else None

    def use(self, kind, taken):
        self.references = {k: one for k, one in self.references.items() if one.exposure == taken.exposure}
        self.offers = {
            k: one for k, one in self.offers.items() if k != kind and one.exposure == taken.exposure
        }
        self.references[kind] = taken
        self.light_alarm &= kind != "white"


def active(machine):
    return not machine.waiting


def mapping(machine):
    return not machine.waiting and machine.now.reason() is None


class Operation(RuleBasedStateMachine):
    def __init__(self, theatre, steps, failures):
        super().__init__()
        self.theatre, self.steps, self.failures = theatre, steps, failures
        self.now, self.case, self.waiting = Expected(), None, False
        self.origin = self.case_origin = "0,0"
        self.models = ("unmarked", "other")
        self.known_to_second_screen = "none"
        self.calibrations, self.renewals, self.snapshots = {}, {}, set()
        self.steps_since_start = 0
        theatre.start(models=self.models)

    def teardown(self):
        if isinstance(sys.exception(), Exception):
            sys.exception().add_note(self.server.log[-3000:])
            self.failures.append(sys.exception())
        self.theatre.stop()
        shutil.rmtree(self.theatre.folder)

    @property
    def server(self):
        return self.theatre.server

    def change(self, method, path, body=None):
        """Returns the answer, or None after checking that a waiting case refuses it."""
        reply = self.server.request(method, path, json=body, headers={"X-Cortimap-Case": self.case or "none"})
        assert reply.status_code == 409 if self.waiting else reply.is_success, reply.text
        return None if self.waiting else reply.json()

    @precondition(lambda self: self.case is None)
    @rule()
    def start(self):
        self.case, self.case_origin = self.change("POST", "/v1/case")["case"]["id"], self.origin

    @rule(exposure=st.sampled_from([56_000, DEFAULT_EXPOSURE]))
    def set_exposure(self, exposure):
        if self.change("PATCH", "/v1/camera", {"exposure_us": exposure}):
            self.now.exposure = exposure

    @precondition(active)
    @rule(kinds=st.sampled_from([("dark", "white"), ("white", "dark"), ("dark",), ("white",)]))
    def calibrate(self, kinds):
        for kind in kinds:
            self.now.use(kind, Taken(self.theatre.take(kind)["taken"], self.now.exposure, self.theatre.lamps))

    @precondition(lambda self: active(self) and self.now.offers)
    @rule()
    def confirm(self):
        kind, taken = min(self.now.offers.items())
        self.change("POST", f"/v1/references/{kind}/confirm")
        self.now.use(kind, taken)
        self.now.exposure = taken.exposure

    @rule(choice=st.integers(0, 1))
    def choose_model(self, choice):
        if self.change("PUT", "/v1/model", {"name": (name := self.models[choice % len(self.models)])}):
            self.now.model = name

    @rule()
    def toggle_plain(self):
        if self.change("PUT", "/v1/display", {"plain": not self.now.plain}):
            self.now.plain ^= True

    @precondition(lambda self: self.case and mapping(self) and len(self.now.points) < 6)
    @rule(label=st.sampled_from(list(TISSUES)))
    def teach(self, label):
        self.theatre.teach(label)
        self.now.points.append((*deep_inside(self.theatre.truth, label), TISSUES[label]))

    @precondition(lambda self: self.now.points)
    @rule()
    def undo(self):
        if self.change("DELETE", "/v1/teaching/points/last") is not None:
            self.now.points.pop()

    @precondition(active)
    @rule()
    def toggle_recording(self):
        self.change("DELETE" if self.now.recording else "POST", "/v1/recording")
        self.now.recording ^= True

    @precondition(mapping)
    @rule()
    def snapshot(self):
        self.snapshots.add(self.server.ready().ok("POST", "/v1/snapshots")["name"])

    # The guard compares with the scene as it was first seen, so the lamps change only once it has seen it.
    @precondition(lambda self: self.case and active(self) and self.now.reason() in (None, "light-changed"))
    @rule()
    def switch_lamps(self):
        wanted = "changed" if self.now.light_alarm else "same"
        eventually(lambda: self.theatre.record_of(self.case)["light"]["light"] == wanted)
        self.theatre.lamps ^= True
        self.theatre.show("patient")
        self.now.light_alarm ^= True
        other = "changed" if self.now.light_alarm else "same"
        eventually(lambda: self.theatre.record_of(self.case)["light"]["light"] == other)

    @precondition(lambda self: self.case and active(self) and not self.now.recording)
    @rule()
    def stand_idle(self):
        def slept():  # Again if a late request happened to count as use.
            self.theatre.sleep(2)
            self.theatre.wait_frames(8)
            return self.server.state["case"]["waiting"]

        self.waiting = eventually(slept)

    @precondition(lambda self: self.steps_since_start >= 6)  # A start takes as long as ten other steps.
    @rule(origin=st.sampled_from(["0,0", "0,0", "1,0"]), models=st.sampled_from([2, 2, 1]))
    def kill_and_restart(self, origin, models):
        self.origin, self.models = origin, ("unmarked", "other")[:models]
        self.theatre.restart("--origin", origin, models=self.models)
        self.waiting, self.steps_since_start = self.case is not None, 0
        if not self.waiting:
            self.now = Expected()

    @precondition(lambda self: self.waiting)
    @rule()
    def resume(self):
        reply = self.server.post("/v1/case/resume")
        if self.now.model not in self.models:
            assert reply.json()["code"] == "model-gone"
            reply = self.server.post("/v1/case/resume", json={"model": "unmarked"})
        if self.origin != self.case_origin:
            assert reply.json()["code"] == "other-sensor"
            return
        self.waiting, self.now.model = False, reply.raise_for_status().json()["model"]["name"]
        assert self.now.model == self.theatre.record_of(self.case)["model"]

    @precondition(lambda self: self.case)
    @rule()
    def end(self):
        self.server.ok("DELETE", "/v1/case", headers={"X-Cortimap-Case": self.case})
        old, self.now = self.now, Expected()
        for kind, taken in old.references.items() if self.origin == self.case_origin else ():
            if taken.time or (kind == "white" and old.light_alarm):
                self.now.offers[kind] = taken
                del self.now.references[kind]
        self.known_to_second_screen, self.case, self.waiting = self.case, None, False

    @precondition(lambda self: self.known_to_second_screen != (self.case or "none"))
    @rule(
        call=st.sampled_from(
            [("DELETE", "case", None), ("PUT", "display", {"plain": True}), ("POST", "recording", None)]
        )
    )
    def act_late_on_the_second_screen(self, call):
        headers = {"X-Cortimap-Case": self.known_to_second_screen}
        assert (
            self.server.request(call[0], f"/v1/{call[1]}", json=call[2], headers=headers).json()["code"]
            == "other-case"
        )

    @invariant()
    def all_that_was_confirmed_is_in_force_and_nothing_else(self):
        next(self.steps)
        self.steps_since_start += 1
        state, now = self.server.state, Expected() if self.waiting else self.now
        assert (state["case"] and (state["case"]["id"], state["case"]["waiting"])) == (
            self.case and (self.case, self.waiting)
        )
        assert (state["model"]["name"], state["display"]["plain"]) == (now.model, now.plain)
        assert [(p["row"], p["column"], p["tissue"]) for p in state["points"]] == now.points
        assert (bool(state["recording"]), state["model"]["taught"]) == (now.recording, bool(now.points))
        in_force = {kind: one["taken"] for kind in ("dark", "white") if (one := state["calibration"][kind])}
        assert in_force == {kind: taken.time for kind, taken in now.references.items()}
        assert {one["name"] for one in self.server.ok("GET", "/v1/snapshots")} == self.snapshots
        assert state["live"] or (
            state["reason"] and state["reason_code"] and state["reason"] in state["alarms"]
        )

    @invariant()
    def a_map_is_served_only_under_the_open_case(self):
        if self.waiting:  # At once, not only in the end.
            assert self.server.get("/v1/live/map").json()["code"] == "case-waiting"
        elif reason := self.now.reason():
            self.server.withholds(reason)
        else:
            self.check_map()

    def check_map(self):
        # The start-up's references take their exposure from the first frame, which is part of their identity.
        eventually(lambda: self.server.state["calibration"]["white"]["camera"]["exposure_us"])
        self.theatre.wait_frames(2)
        model = Model(self.server.ok("GET", "/v1/model/file"), "in force")
        assert [(p.row, p.column, p.tissue) for p in model.card.provenance.points] == self.now.points
        labels, headers = self.server.ready().labels()
        # Tracking may teach the same points again. Such a model belongs to that teaching alone.
        assert (mapped_by := headers["x-cortimap-model"]) == model.id or self.now.points
        assert self.renewals.setdefault(mapped_by, model.id) == model.id
        # One calibration's identity for each sensor and pair of references, and no two the same.
        rests_on = self.origin, *(replace(one, lamps=False) for _, one in sorted(self.now.references.items()))
        assert (
            self.calibrations.setdefault(rests_on, identity := headers["x-cortimap-calibration"]) == identity
        )
        assert len(set(self.calibrations.values())) == len(self.calibrations)
        if self.origin == "0,0" and self.now.references["white"].lamps == self.theatre.lamps:
            assert np.mean(labels[self.theatre.truth == 2] == 1) < 0.1


def test_random_sequences_keep_each_case_whole_and_apart(tmp_path, views, theatre_models, request):
    wanted = 5000 if request.config.getoption("--long") else 60
    steps, runs, failures = itertools.count(), itertools.count(), []

    def operation():
        (folder := tmp_path / str(next(runs))).mkdir()
        return Operation(Theatre(folder, views, theatre_models), steps, failures)

    # A failure prints its sequence. Shrinking it would restart the service hundreds of times.
    limits = settings(
        max_examples=3,
        stateful_step_count=min(wanted // 2, 100),
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        derandomize=False,
    )
    for number in itertools.count():
        try:
            run_state_machine_as_test(seed(number)(operation), settings=limits)
        except Flaky:  # A race need not come again when Hypothesis repeats the sequence.
            raise failures[0] from None
        print(f"{(done := next(steps) - number)} steps")
        if done >= wanted:
            break
