#!/usr/bin/env python3
"""Monte Carlo simulation of a magnet: the Ising model on a square lattice, in three steps.

This is an ordinary program that knows nothing of muster. It reads and writes files in its current folder.
"""

import argparse
import csv
import math
import random
import statistics
from collections import defaultdict
from pathlib import Path

SIZE = 16
SITES = SIZE * SIZE
NEIGHBOURS = [
    [(row + down) % SIZE * SIZE + (column + right) % SIZE for down, right in ((1, 0), (0, 1), (-1, 0), (0, -1))]
    for row in range(SIZE)
    for column in range(SIZE)
]


def sweep(spins: list[int], temperature: float, generator: random.Random) -> None:
    """Offers every spin one flip, by the Metropolis rule."""
    chance = {alignment: math.exp(-2 * alignment / temperature) for alignment in range(-4, 5, 2)}
    for site, (below, right, above, left) in enumerate(NEIGHBOURS):
        if generator.random() < chance[spins[site] * (spins[below] + spins[right] + spins[above] + spins[left])]:
            spins[site] = -spins[site]


def exact_magnetisation(temperature: float) -> float:
    """Onsager's solution for an infinite lattice, which is 0 above the critical temperature of 2.269."""
    return float(max(0.0, 1 - math.sinh(2 / temperature) ** -4) ** 0.125)


def equilibrate(temperature: float, sweeps: int) -> list[int]:
    spins = [1] * SITES
    generator = random.Random(0)
    for _ in range(sweeps):
        sweep(spins, temperature, generator)
    return spins


def prepare(temperature: float, sweeps: int) -> None:
    """Writes lattice.txt: a lattice that has settled at the temperature."""
    Path("lattice.txt").write_text("".join("+" if spin > 0 else "-" for spin in equilibrate(temperature, sweeps)))


def compute(temperature: float, sweeps: int, seed: int, lattice: Path | None) -> None:
    """Prints the mean magnetisation of one run. Without a lattice, it first prepares one itself."""
    spins = [1 if sign == "+" else -1 for sign in lattice.read_text()] if lattice else equilibrate(temperature, sweeps)
    generator = random.Random(seed)
    total = 0
    for _ in range(sweeps):
        sweep(spins, temperature, generator)
        total += abs(sum(spins))
    print(f"{total / sweeps / SITES:.5f}")


def summarise(runs: Path) -> None:
    """Writes summary.csv from runs/index.csv, which has each run's temperature, and runs/TASK/magnetisation.txt."""
    by_temperature = defaultdict(list)
    with (runs / "index.csv").open(newline="", encoding="utf-8-sig") as index:
        for run in csv.DictReader(index):
            answer = runs / run["task"] / "magnetisation.txt"
            by_temperature[float(run["temperature"])].append(float(answer.read_text()))
    with Path("summary.csv").open("w") as summary:
        print("temperature,magnetisation,error,exact", file=summary)
        for temperature, values in sorted(by_temperature.items()):
            error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
            mean = statistics.fmean(values)
            print(f"{temperature},{mean:.3f},{error:.3f},{exact_magnetisation(temperature):.3f}", file=summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "compute", "summarise"])
    parser.add_argument("--temperature", type=float, default=2.0)
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lattice", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    given = parser.parse_args()
    if given.step == "prepare":
        prepare(given.temperature, given.sweeps)
    elif given.step == "compute":
        compute(given.temperature, given.sweeps, given.seed, given.lattice)
    else:
        summarise(given.runs)


if __name__ == "__main__":
    main()
