import random
import re
from argparse import ArgumentParser
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import hpo
from hpo.cli import check as command
from hpo.cli import main
from hpo.search.check import BASIC_RULES, BIASED, RULES, CheckError

ROOT = Path(__file__).parents[2]
SHARED = {}


@dataclass(frozen=True)
class Sound(hpo.Optimizer):
    """Keeps every rule. Each subclass makes one mistake."""

    def iterate(self, pop, rng):
        pop.keep_better((yield pop.best + self.spread(pop) * self.noise(pop, rng)))

    def spread(self, pop):
        return 0.3 * (1 - pop.progress)

    def noise(self, pop, rng):
        return rng.standard_normal(pop.x.shape)


class Crashes(Sound):
    def spread(self, pop):
        pop.velocity = 0


class GivesNaN(Sound):
    def spread(self, pop):
        return 1 / np.linalg.norm(pop.x - pop.best, axis=1, keepdims=True) * (pop.x - pop.best)


class GivesInfinity(Sound):
    def spread(self, pop):
        return 1 / np.linalg.norm(pop.x - pop.best, axis=1, keepdims=True)


class GivesOnePoint(Sound):
    def iterate(self, pop, rng):
        yield pop.best


class Returns(Sound):
    def iterate(self, pop, rng):
        return pop.x


class Unseeded(Sound):
    def noise(self, pop, rng):
        return np.random.default_rng().standard_normal(pop.x.shape)


class SeedsNumpy(Sound):
    def noise(self, pop, rng):
        np.random.seed(rng.integers(2**32))  # noqa: NPY002
        return np.random.standard_normal(pop.x.shape)  # noqa: NPY002


class SeedsPython(Sound):
    def noise(self, pop, rng):
        random.seed(rng.random())
        return super().noise(pop, rng) * random.random()


@dataclass(frozen=True)
class WritesToItself(Sound):
    seen: list = field(default_factory=list)

    def spread(self, pop):
        self.seen.append(pop.best_value)
        return super().spread(pop)


class WritesToItsModule(Sound):
    def start(self, pop, rng):
        SHARED["spread"] = 0.5
        return super().start(pop, rng)

    def spread(self, pop):
        SHARED["spread"] *= 0.9
        return SHARED["spread"]


class KeepsAnObject(Sound):
    def spread(self, pop):
        return pop.memory.setdefault("schedule", lambda t: 0.3 * (1 - t))(pop.progress)


class KeepsAView(Sound):
    def spread(self, pop):
        return 0.01 + np.std(pop.memory.setdefault("view", pop.x), axis=0)


class WeighsByValue(Sound):
    def spread(self, pop):
        return 0.2 * (pop.f[:, None] + 1) / (pop.f.max() + 2)


class DividesByTheRange(Sound):
    def spread(self, pop):
        f = pop.f[np.isfinite(pop.f)]
        flat = len(f) > 1 and np.ptp(f) == 0
        return np.nan if flat and pop.x.shape[1] > 1 else super().spread(pop)


class NeedsTwoCoordinates(Sound):
    def noise(self, pop, rng):
        rng.choice(pop.x.shape[1], 2, replace=False)
        return super().noise(pop, rng)


class NeedsFiveDonors(Sound):
    def noise(self, pop, rng):
        rng.choice(len(pop.x), 5, replace=False)
        return super().noise(pop, rng)


class Aimless(Sound):
    def iterate(self, pop, rng):
        pop.keep_better((yield rng.uniform(-1, 1, pop.x.shape)))


MISTAKES = {
    Crashes: "runs",
    GivesNaN: "finite-candidates",
    GivesInfinity: "finite-candidates",
    GivesOnePoint: "candidate-shape",
    Returns: "candidate-shape",
    Unseeded: "repeatable",
    SeedsNumpy: "no-global-random",
    SeedsPython: "no-global-random",
    WritesToItself: "no-hidden-state",
    WritesToItsModule: "no-hidden-state",
    KeepsAnObject: "resumes",
    KeepsAView: "resumes",
    WeighsByValue: "survives-failures",
    DividesByTheRange: "survives-ties",
    NeedsTwoCoordinates: "one-dimension",
    NeedsFiveDonors: "small-budget",
    Aimless: "beats-random",
}


def run(*arguments):
    parser = ArgumentParser()
    command.add_arguments(parser)
    return command.main(parser.parse_args(arguments))


def test_every_built_in_keeps_every_rule(built_in):
    report = hpo.check_optimizer(built_in)
    assert report.problems == dict.fromkeys([*BASIC_RULES, *RULES])
    biased = ("ihba", "dbo", "hba", "woa", "gwo", "sabo")
    assert (report.centre_bias > BIASED) == (report.name in biased)


@pytest.mark.parametrize("plug_in", MISTAKES)
def test_each_mistake_breaks_its_own_rule(plug_in):
    with pytest.raises(CheckError, match=f"FAIL {MISTAKES[plug_in]}: ") as caught:
        hpo.check_optimizer(plug_in)
    also = ["resumes"] if plug_in is WritesToItsModule else []  # a module is not saved either
    assert list(caught.value.report.broken) == [MISTAKES[plug_in], *also]


class Counts(Sound):
    pull = 0.5

    def spread(self, pop):
        self.size = 3


class InBounds(Sound):
    def spread(self, pop):
        return 100


@pytest.mark.parametrize(
    ("plug_in", "settings", "hint"),
    [
        (Counts, {}, "keep state in pop.memory"),
        (Counts, {"pull": 0.8}, "pull is no setting. That takes @dataclass"),
        (InBounds, {}, "of its coordinates left the cube"),
        (WeighsByValue, {}, "a failed trial has the value"),
        ("Herd", {}, "Name your own as FILE.py:Class"),
    ],
)
def test_a_newcomers_mistake_gets_a_hint(plug_in, settings, hint):
    with pytest.raises((CheckError, hpo.InputError), match=hint):
        hpo.check_optimizer(plug_in, **settings)


def test_every_rule_has_a_mistake_and_a_line_in_the_guide():
    assert set(MISTAKES.values()) == {*BASIC_RULES, *RULES}
    guide = (ROOT / "docs/plugins.md").read_text()
    assert all(f"| `{rule}` |" in guide for rule in MISTAKES.values())


def test_the_guides_example_keeps_every_rule(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)
    (tmp_path / "guide.py").write_text("\n".join(blocks))
    assert run(f"{tmp_path}/guide.py:Drift") == 0


def test_the_command(capsys):
    assert run(f"{ROOT}/examples/jaya.py:Jaya", "size=12") == 0
    assert "Jaya keeps every rule" in capsys.readouterr().out
    with pytest.raises(hpo.InputError, match="KEY=VALUE"):
        run("pso", "12")


def test_the_command_names_the_rule_and_the_line(tmp_path, capsys):
    jaya = (ROOT / "examples/jaya.py").read_text().replace("pop.f.argmax()", "999")
    (tmp_path / "broken_jaya.py").write_text(jaya)
    assert run(f"{tmp_path}/broken_jaya.py:Jaya") == 1
    line = jaya[: jaya.index("999")].count("\n") + 1
    assert re.search(
        rf"FAIL runs: IndexError.*broken_jaya.py, line {line}", capsys.readouterr().out
    )


def test_auto_can_be_checked(capsys):
    assert main(["check", "auto"]) == 0
    assert "auto keeps every rule" in capsys.readouterr().out


def test_a_baseline_is_known_by_name_but_cannot_be_checked(capsys):
    assert main(["check", "CMA-ES"]) == 2
    assert "cmaes is not a subclass of hpo.Optimizer" in capsys.readouterr().err
