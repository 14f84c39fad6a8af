"""Times `select = "best"` against HiGHS on the same random sequences, to a gap of 1e-4.

Usage: python3 benches/highs.py target/release/slackline
"""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

Matrix = NDArray[np.float64]


def scaled(values: Matrix) -> Matrix:
    """From 0 at each task's lowest value to 1 at its highest."""
    result: Matrix = (values - values.min(1, keepdims=True)) / np.ptp(values, 1, keepdims=True)
    return result


def highs(times: Matrix, costs: Matrix, chances: Matrix) -> tuple[float, float]:
    """The seconds that HiGHS takes, and its fitness."""
    tasks, candidates = times.shape
    utility = 0.2 * scaled(-times) + 0.3 * scaled(-costs) + 0.5 * scaled(chances)
    totals = np.array([times.ravel(), costs.ravel(), -np.log(chances).ravel()])
    constraints = [
        optimize.LinearConstraint(sparse.kron(sparse.eye(tasks), np.ones(candidates)), 1, 1),
        optimize.LinearConstraint(totals, -np.inf, np.array([2, 2.3, 0.02]) * tasks),
    ]
    started = time.perf_counter()
    result = optimize.milp(
        -utility.ravel(),
        constraints=constraints,
        integrality=np.ones(utility.size, dtype=np.int64),
        bounds=optimize.Bounds(0, 1),
        options={"mip_rel_gap": 1e-4},
    )
    assert result.fun is not None
    return time.perf_counter() - started, -result.fun


def slackline(command: str, times: Matrix, costs: Matrix, chances: Matrix) -> tuple[float, float]:
    """The seconds that Slackline takes to plan, and its fitness."""
    tasks, candidates = times.shape
    lines = [
        f"services.s{i}_{j} = {{ time = {t}, cost = {costs[i, j]}, failure = {1 - chances[i, j]} }}"
        for (i, j), t in np.ndenumerate(times)
    ]
    for i in range(tasks):
        lines.append(f"activities.a{i}.services = {[f's{i}_{j}' for j in range(candidates)]}")
    lines.append(f"workflows.w.flow = {[f'a{i}' for i in range(tasks)]}")
    limits = f"time = {2 * tasks}, cost = {2.3 * tasks}, reliability = {np.exp(-0.02 * tasks)}"
    lines.append(f"policies.p.select.best = {{ objective = 'per_task', limits = {{ {limits} }} }}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "s.toml").write_text("\n".join(lines))
        arguments = ["plan", f"{name}/s.toml", "--no-charts", "--threads", "1", "--out", name]
        subprocess.run([command, *arguments], check=True, stdout=subprocess.DEVNULL)
        figures = {
            row["metric"]: float(row["value"])
            for table in ("timing.csv", "summary.csv")
            for row in csv.DictReader((folder / table).read_text().splitlines())
        }
    assert figures["fitness_gap"] <= 1.0001e-4
    return figures["plan_seconds"], figures["fitness"]


def main() -> None:
    """Prints the least and the median ratio over ten problems of each size."""
    random = np.random.default_rng(1)
    for size in [(5, 60), (50, 100), (200, 200)]:
        ratios = []
        for _ in range(10):
            times = random.uniform(0.1, 5, size).round(9)
            costs = (5.5 - times) * random.uniform(0.5, 1.5, size)
            chances = random.uniform(0.9, 0.9999, size)
            peer, theirs = highs(times, costs, chances)
            own, ours = slackline(sys.argv[1], times, costs, chances)
            assert abs(ours / theirs - 1) <= 1.001e-4
            ratios.append(peer / own)
        print(
            f"{size[0]} x {size[1]}: at least {min(ratios):.1f}x, median {np.median(ratios):.1f}x"
        )


if __name__ == "__main__":
    main()
