"""Each algorithm against its equations, written out one number at a time."""

from math import atan, cos, exp, hypot, inf, log, pi, sin, tan

import numpy as np
import pytest

import hpo
from hpo.optimizers.stepper import Stepper
from hpo.search.names import configure, find


def make(name, **settings):
    return configure(find(name), settings)


def clip(v, low=-1, high=1):
    return min(max(v, low), high)


def sign(a, b):
    return (a > b) - (a < b)


def donors(s, i, draws):
    left = [k for k in range(s.n) if k != i]
    return [s.x[left.pop(int(r * len(left)))] for r in draws]


def mean(rows):
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)]


def greedy(s, i, x, f):
    if f < s.f[i]:
        s.x[i], s.f[i] = x, f


def remember(s, i, x, f):
    if f < s.best_f[i]:
        s.best_x[i], s.best_f[i] = x, f


def move_all(s, ys, evaluate):
    for i, y in enumerate(ys):
        s.x[i], s.f[i] = evaluate(y)
        if hasattr(s, "best_f"):
            remember(s, i, s.x[i], s.f[i])


def badger_moves(s, rng):
    u, r, eps = rng.random((s.n, 3)), rng.random((s.n, s.dim, 3)), 2.0**-52
    alpha = 2 * exp(-s.tau)
    for i, x in enumerate(s.x):
        source = sum((a - b + eps) ** 2 for a, b in zip(x, s.x[(i + 1) % s.n], strict=True))
        distance = sum((a - b + eps) ** 2 for a, b in zip(x, s.g, strict=True))
        intensity = u[i, 0] * source / (4 * pi * distance)
        flag, digs, y = 1 if u[i, 1] < 0.5 else -1, u[i, 2] < 0.5, []
        for j, g in enumerate(s.g):
            r1, r2, r3 = r[i, j]
            if digs:
                wave = abs(cos(2 * pi * r2) * (1 - cos(2 * pi * r3)))
                y.append(g + flag * 6 * intensity * g + flag * r1 * alpha * (g - x[j]) * wave)
            else:
                y.append(g + flag * r1 * alpha * (g - x[j]))
        yield y, digs


def test_hba(follows):
    def equations(s, rng, evaluate):
        for i, (y, _) in enumerate(list(badger_moves(s, rng))):
            greedy(s, i, *evaluate(y))

    follows(make("hba"), equations)


@pytest.mark.parametrize("off", ["nothing", "oas", "sbas", "memdms", "mirror"])
def test_ihba(follows, off):
    def equations(s, rng, evaluate):
        moves, ys, m, js = list(badger_moves(s, rng)), [], mean(s.x), range(s.dim)
        u, r = rng.random((s.n, 3)), rng.random((s.n, s.dim))
        v = rng.random((s.n, 7))
        for i, (y, digs) in enumerate(moves):
            if u[i, 0] < 0.5 and digs and off != "oas":
                y = [s.g[j] * (1 - s.tau) + r[i, j] * (m[j] - s.g[j]) for j in js]
            if u[i, 0] < 0.5 and not digs and off != "sbas":
                a, b = donors(s, i, u[i, 1:])
                y = [s.x[i][j] + a[j] - b[j] for j in js]
            if v[i, 0] < 0.5 and off != "memdms":
                a, b, c, d, e = donors(s, i, v[i, 2:])
                y = [a[j] + v[i, 1] * (b[j] - c[j]) + v[i, 1] * (d[j] - e[j]) for j in js]
            ys.append(evaluate(y))
        for i, (y, f) in enumerate(ys):
            if off not in ("memdms", "mirror"):
                mirror, mirror_f = evaluate([-1 + 1 - value for value in y])
                y, f = (mirror, mirror_f) if mirror_f < f else (y, f)
            greedy(s, i, y, f)

    follows(make("ihba", size=7, **({} if off == "nothing" else {off: False})), equations)


def eagle_moves(s, rng, weight):
    prey, u, r = rng.permutation(s.n), rng.random((s.n, 3)), rng.random((s.n, s.dim))
    p_a, p_c, js, ys = 0.5 + 1.5 * s.tau, 1 - 0.5 * s.tau, range(s.dim), []
    for i, x in enumerate(s.x):
        a = [s.best_x[prey[i]][j] - x[j] for j in js]
        radius, step = hypot(*a), [0] * s.dim
        if radius:
            c, free = [2 * r[i, j] - 1 for j in js], [j for j in js if a[j] != 0]
            k = free[int(u[i, 0] * len(free))]
            c[k] = -sum(a[j] * c[j] for j in js if j != k) / a[k]
            c = [c[j] / hypot(*c) if s.dim > 1 else 0 for j in js]
            assert sum(a[j] * c[j] for j in js) == pytest.approx(0, abs=1e-12)
            step = [radius * (u[i, 1] * p_a * a[j] / radius + u[i, 2] * p_c * c[j]) for j in js]
        ys.append([x[j] + weight * step[j] for j in js])
    return ys


def test_geo(follows):
    follows(make("geo"), lambda s, rng, evaluate: move_all(s, eagle_moves(s, rng, 1), evaluate))


@pytest.mark.parametrize(("chaos", "predation"), [(True, True), (True, False), (False, True)])
def test_ecwgeo(follows, chaos, predation):
    def equations(s, rng, evaluate):
        if chaos:
            s.chaos = sin(0.7 * pi / s.chaos)
        move_all(s, eagle_moves(s, rng, s.chaos if chaos else 1), evaluate)
        if not predation:
            return
        g = min([(s.g, s.g_value), *zip(s.x, s.f, strict=True)], key=lambda pair: pair[1])[0]
        mu, r = 3 * exp(-((3.5 * s.tau) ** 2.5)), rng.random((s.n, s.dim, 2))
        for i in range(s.n):
            ways = [1 if r[i, j, 1] >= 0.5 else -1 for j in range(s.dim)]
            x, f = evaluate([g[j] + mu * ways[j] * (-1 + r[i, j, 0] * 2) for j in range(s.dim)])
            greedy(s, i, x, f)
            remember(s, i, x, f)

    follows(make("ecwgeo", size=8, chaos=chaos, predation=predation), equations)


def test_ecwgeo_starts_on_the_chaotic_map():
    z = np.random.default_rng(4).uniform(0.05, 0.95)
    for value in Stepper(make("ecwgeo"), 3, 100, seed=4).ask().ravel():
        z = sin(0.7 * pi / z)
        assert value == pytest.approx(-1 + 2 * (z + 1) / 2)


@pytest.mark.parametrize(("size", "ends"), [(30, (6, 12, 19)), (4, (1, 2, 3)), (15, (3, 6, 10))])
def test_dbo(follows, size, ends):
    def equations(s, rng, evaluate):
        js, p, q, g, spread = range(s.dim), list(s.best_x), s.previous, s.g, 1 - s.tau
        w = s.x[s.f.index(max(s.f))]
        rolling, u = rng.random() < 0.9, rng.random(ends[0])
        for i in range(ends[0]):
            if rolling:
                a = 1 if u[i] < 0.9 else -1
                y = [p[i][j] + 0.3 * abs(p[i][j] - w[j]) + 0.1 * a * q[i][j] for j in js]
            else:
                theta = 1 + int(180 * u[i])
                y = [p[i][j] + tan(theta * pi / 180) * abs(p[i][j] - q[i][j]) for j in js]
            s.x[i], s.f[i] = evaluate(y)
        b = s.x[s.f.index(min(s.f))]
        rest = s.n - ends[0]
        draws = zip(rng.random((rest, s.dim, 2)), rng.standard_normal((rest, s.dim)), strict=True)
        for i, (r, n) in enumerate(draws, ends[0]):
            y = []
            for j, own in enumerate(p[i]):
                if i < ends[1]:
                    low, up = clip(b[j] * (1 - spread)), clip(b[j] * (1 + spread))
                    y.append(min(max(b[j] + r[j, 0] * (own - low) + r[j, 1] * (own - up), low), up))
                elif i < ends[2]:
                    low, up = clip(g[j] * (1 - spread)), clip(g[j] * (1 + spread))
                    y.append(own + n[0] * (own - low) + r[j, 0] * (own - up))
                else:
                    y.append(g[j] + 0.5 * n[j] * (abs(own - b[j]) + abs(own - g[j])))
            s.x[i], s.f[i] = evaluate(y)
        s.previous = p
        for i in range(s.n):
            remember(s, i, s.x[i], s.f[i])

    follows(make("dbo", size=size), equations, budget=12 * size)


@pytest.mark.parametrize(("beetles", "budget"), [(1, 400), (3, 60)])
def test_bas(follows, beetles, budget):
    def equations(s, rng, evaluate):
        t, js = s.spent // (2 * beetles), range(s.dim)
        delta, s.decayed = 2 * max(0.95**t, 1e-4**s.tau), 0.95 ** (t + 1)
        for i, v in enumerate(2 * rng.random((beetles, s.dim)) - 1):
            x, b = s.centre[i], [v[j] / hypot(*v) for j in js]
            d0 = [max(delta / 5, s.grid[j]) for j in js]
            s.x[2 * i], left = evaluate([x[j] + d0[j] * b[j] / 2 for j in js])
            s.x[2 * i + 1], right = evaluate([x[j] - d0[j] * b[j] / 2 for j in js])
            s.f[2 * i], s.f[2 * i + 1] = left, right
            step = [max(delta, s.grid[j]) for j in js]
            s.centre[i] = [clip(x[j] - step[j] * b[j] * sign(left, right)) for j in js]

    follows(make("bas", beetles=beetles), equations, budget)


def test_bas_walks_from_the_points_that_were_really_evaluated():
    stepper = Stepper(make("bas", step=0.1), 2, 100, seed=0)
    stepper.ask()
    stepper.tell([1, 2], x=[[0.5, 0.1], [0.3, 0.1]])
    assert stepper.pop.memory["centre"][0] == pytest.approx([0.4 + 0.2, 0.1])


def test_pso(follows):
    def equations(s, rng, evaluate):
        r, ys = rng.random((s.n, s.dim, 2)), [list(x) for x in s.x]
        for i, x in enumerate(s.x):
            for j in range(s.dim):
                v = 0.7298 * s.velocity[i][j] + 1.49618 * r[i, j, 0] * (s.best_x[i][j] - x[j])
                v = clip(v + 1.49618 * r[i, j, 1] * (s.g[j] - x[j]), -0.4, 0.4)
                ys[i][j] += v
                s.velocity[i][j] = v if -1 <= ys[i][j] <= 1 else 0
        move_all(s, ys, evaluate)

    follows(make("pso"), equations)


def test_qpso(follows):
    def equations(s, rng, evaluate):
        r, m, ys = rng.random((s.n, s.dim, 3)), mean(s.best_x), [list(x) for x in s.x]
        for i, x in enumerate(s.x):
            for j, (phi, u, coin) in enumerate(r[i]):
                jump = (1 - 0.5 * s.tau) * abs(m[j] - x[j]) * log(1 / (1 - u))
                ys[i][j] = phi * s.best_x[i][j] + (1 - phi) * s.g[j] + sign(float(coin), 0.5) * jump
        move_all(s, ys, evaluate)

    follows(make("qpso"), equations)


def test_woa(follows):
    def equations(s, rng, evaluate):
        u, r = rng.random((s.n, 4)), rng.random((s.n, s.dim))
        for i, x in enumerate(s.x):
            a, c, e = (2 - 2 * s.tau) * (2 * u[i, 0] - 1), 2 * u[i, 1], 1 - (2 + s.tau) * u[i, 2]
            for j, g in enumerate(s.g):
                if u[i, 3] >= 0.5:
                    x[j] = g + abs(g - x[j]) * exp(e) * cos(2 * pi * e)
                else:
                    z = g if abs(a) < 1 else s.x[int(r[i, j] * s.n)][j]
                    x[j] = z - a * abs(c * z - x[j])
        move_all(s, list(s.x), evaluate)

    follows(make("woa"), equations)


def test_gwo(follows):
    def equations(s, rng, evaluate):
        r, a, ys = rng.random((s.n, s.dim, 3, 2)), 2 - 2 * s.tau, np.zeros((s.n, s.dim))
        for i, j, k in np.ndindex(s.n, s.dim, 3):
            z = s.leaders_x[k][j]
            ys[i, j] += (
                z - a * (2 * r[i, j, k, 0] - 1) * abs(2 * r[i, j, k, 1] * z - s.x[i][j])
            ) / 3
        move_all(s, ys, evaluate)
        for x, f in zip(s.x, s.f, strict=True):
            for k in range(3):
                if f < s.leaders_f[k] and all(f > above for above in s.leaders_f[:k]):
                    s.leaders_x[k], s.leaders_f[k] = x, f

    follows(make("gwo"), equations)


@pytest.mark.parametrize("sequential", [False, True])
def test_sabo(follows, sequential):
    def equations(s, rng, evaluate):
        u, r = rng.random((s.n, s.n)), rng.random((s.n, s.dim))
        x, f = (s.x, s.f) if sequential else (list(s.x), list(s.f))
        for i in range(s.n):
            v, y = [1 if p < 1 / 8 else 2 if p < 7 / 8 else 3 for p in u[i]], []
            for j in range(s.dim):
                total = sum(sign(f[i], f[k]) * (x[k][j] - v[k] * x[i][j]) for k in range(s.n))
                y.append(x[i][j] + r[i, j] / s.n * total)
            greedy(s, i, *evaluate(y))

    follows(make("sabo", sequential=sequential), equations)


def test_ga(follows):
    def equations(s, rng, evaluate):
        u, r = rng.random((s.n, 5)), rng.random((s.n, s.dim, 4))
        pool = list(zip(s.x, s.f, strict=True))
        for i in range(s.n):
            entrants = [pool[int(p * s.n)] for p in u[i, :4]]
            a, b = (min(pair, key=lambda one: one[1])[0] for pair in (entrants[:2], entrants[2:]))
            y = list(a)
            for j, (coin, p, mutate, q) in enumerate(r[i]):
                if u[i, 4] < 0.9 and coin < 0.5:
                    beta = (2 * p) ** (1 / 16) if p < 0.5 else (1 / (2 * (1 - p))) ** (1 / 16)
                    near, far = (a[j], b[j]) if coin >= 0.25 else (b[j], a[j])
                    y[j] = ((1 + beta) * near + (1 - beta) * far) / 2
                if mutate < 1 / s.dim:
                    y[j] += 2 * (
                        (1 - 2 * q) ** (1 / 21) - 1 if q < 0.5 else 1 - (2 * q - 1) ** (1 / 21)
                    )
            pool.append(evaluate(y))
        s.x, s.f = zip(*sorted(pool, key=lambda one: one[1])[: s.n], strict=True)

    follows(make("ga"), equations)


def binomial(parent, mutant, draws, rate, forced, fresh=None):
    y = []
    for j, (x, v) in enumerate(zip(parent, mutant, strict=True)):
        if abs(v) > 1:
            v = (x + (1 if v > 1 else -1)) / 2 if fresh is None else fresh[j]
        y.append(v if draws[j] < rate or j == int(forced * len(parent)) else x)
    return y


def test_de(follows):
    def equations(s, rng, evaluate):
        u, r, tried = rng.random((s.n, 4)), rng.random((s.n, s.dim)), []
        for i in range(s.n):
            a, b, c = donors(s, i, u[i, :3])
            v = [a[j] + 0.5 * (b[j] - c[j]) for j in range(s.dim)]
            tried.append(evaluate(binomial(s.x[i], v, r[i], 0.9, u[i, 3])))
        for i, (y, f) in enumerate(tried):
            if f <= s.f[i]:
                s.x[i], s.f[i] = y, f

    follows(make("de"), equations)


@pytest.mark.parametrize("redraw", [False, True])
def test_lshade(follows, redraw):
    def equations(s, rng, evaluate):
        r, normal = rng.random((s.n, s.dim + 7)), rng.standard_normal(s.n)
        fresh = rng.uniform(-1, 1, (s.n, s.dim)) if redraw else [None] * s.n
        assert s.f == sorted(s.f)
        pool, successes = s.x + s.archive[: s.archived], []
        for i, x in enumerate(pool[: s.n]):
            slot, quantile, top, first, second, forced, place = r[i, s.dim :]
            mean_cr, mean_f = s.history[int(slot * 6)]
            cr = 0 if mean_cr < 0 else clip(mean_cr + 0.1 * normal[i], 0, 1)
            positive = 0.5 + atan(mean_f / 0.1) / pi  # Cauchy's mass above 0
            weight = min(1, mean_f + 0.1 * tan(pi * (0.5 - quantile * positive)))
            assert weight > 0
            best = pool[int(top * max(2, int(0.11 * s.n + 0.5)))]
            a = [k for k in range(s.n) if k != i][int(first * (s.n - 1))]
            b = [k for k in range(len(pool)) if k not in (i, a)][int(second * (len(pool) - 2))]
            v = [
                x[j] + weight * (best[j] - x[j]) + weight * (pool[a][j] - pool[b][j])
                for j in range(s.dim)
            ]
            y, f = evaluate(binomial(x, v, r[i], cr, forced, fresh[i]))
            if f < s.f[i]:
                if s.f[i] < inf:
                    successes.append((s.f[i] - f, cr, weight))
                full = s.archived == len(s.archive)
                s.archive[int(place * s.archived) if full else s.archived] = x
                s.archived += not full
            if f <= s.f[i]:
                s.x[i], s.f[i] = y, f
        if successes:
            gains, crs, weights = np.transpose(successes)
            ended = s.history[s.slot][0] < 0 or max(crs) == 0
            s.history[s.slot] = [
                -1 if ended else sum(gains * crs**2) / sum(gains * crs),
                sum(gains * weights**2) / sum(gains * weights),
            ]
            s.slot = (s.slot + 1) % 6
        size = int(20 + (4 - 20) * ((s.spent + s.n) / s.budget) + 0.5)
        s.x, s.f = zip(
            *sorted(zip(s.x, s.f, strict=True), key=lambda one: one[1])[:size], strict=True
        )
        s.archive = s.archive[: int(2.6 * size + 0.5)]
        s.archived = min(s.archived, len(s.archive))

    follows(make("lshade", size=20, redraw=redraw), equations, budget=400)


@pytest.mark.parametrize(
    ("variant", "switches", "base"),
    [("ihba", ["oas", "sbas", "memdms"], "hba"), ("ecwgeo", ["chaos", "predation"], "geo")],
)
def test_a_variant_with_nothing_on_is_its_base(variant, switches, base):
    def trials(optimizer):
        return hpo.minimize(lambda x: x.sum(1) ** 2, optimizer, budget=300, bounds=[(-1, 2)] * 3).x

    assert np.array_equal(trials(make(variant, **dict.fromkeys(switches, False))), trials(base))
