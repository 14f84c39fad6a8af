"""`replicas.toml` and `bqn.toml` in SimPy, written as their odem-rs versions are.

Usage: python3 benches/simpy_models.py CUSTOMERS [RATE DEADLINE...]

Prints its seconds, and the mean latency of the first model or the share on time of the second.
"""

import random
import sys
import time
from collections import deque
from collections.abc import Generator

import simpy

Customer = tuple[int, float]
Job = Generator[simpy.Event, object, None]

DELAY = 2.0
MEANS = [0.05, 0.2, 0.1, 0.2, 0.05, 0.1, 0.1, 0.1, 0.2, 0.1, 0.2]


class Network:
    """Stations, each with a line and one process."""

    def __init__(self) -> None:
        self.env = simpy.Environment()
        self.lines: list[deque[Customer]] = [deque() for _ in MEANS]
        self.asleep: dict[int, simpy.Event] = {}
        self.aborts: dict[tuple[int, int], simpy.Event] = {}
        self.done: set[int] = set()
        self.total = 0.0

    def join(self, station: int, customer: Customer) -> None:
        self.lines[station].append(customer)
        if station in self.asleep:
            self.asleep.pop(station).succeed()

    def feed(self, rate: float, customers: int, entrances: list[int]) -> Job:
        for number in range(customers):
            yield self.env.timeout(random.expovariate(rate))
            for station in entrances:
                self.join(station, (number, self.env.now))

    def replica(self, index: int) -> Job:
        """The primary, the standby, or the timers."""
        env, line = self.env, self.lines[index]
        while True:
            if not line:
                yield self.asleep.setdefault(index, env.event())
            number, arrival = customer = line.popleft()
            if number in self.done:
                continue
            if index == 2:
                yield env.timeout(max(0.0, arrival + DELAY - env.now))
                if number not in self.done:
                    self.join(1, customer)
                continue
            work = random.expovariate(1.0)
            if env.now + work <= arrival + DELAY:
                yield env.timeout(work)
            else:
                yield env.timeout(work) | self.aborts.setdefault((index, number), env.event())
                self.aborts.pop((index, number), None)
            if number not in self.done:
                self.done.add(number)
                self.total += env.now - arrival
                if (1 - index, number) in self.aborts:
                    self.aborts.pop((1 - index, number)).succeed()

    def activity(self, index: int, deadline: float) -> Job:
        env, line = self.env, self.lines[index]
        while True:
            if not line:
                yield self.asleep.setdefault(index, env.event())
            number, arrival = customer = line.popleft()
            left = arrival + deadline - env.now
            if left <= 0:
                continue
            work = random.expovariate(1 / MEANS[index])
            yield env.timeout(min(work, left))
            if work > left:
                continue
            if index in (0, 9):
                self.join(max(index, 1) + random.getrandbits(1), customer)
            elif index == 5:
                self.join(6, customer)
                self.join(7, customer)
            elif index in (6, 7) and number not in self.done:
                self.done.add(number)
            elif index == 10:
                self.total += 1
            else:
                self.join({1: 3, 6: 8}.get(index, index + 1), customer)


def main() -> None:
    random.seed(1)
    customers, network, started = int(sys.argv[1]), Network(), time.perf_counter()
    if len(sys.argv) > 2:
        rate, *deadlines = map(float, sys.argv[2:])
        jobs = [network.activity(*each) for each in enumerate(deadlines)]
        jobs.append(network.feed(rate, customers, [0]))
    else:
        jobs = [*map(network.replica, range(3)), network.feed(0.8, customers, [0, 2])]
    for job in jobs:
        network.env.process(job)
    network.env.run()
    print(time.perf_counter() - started, network.total / customers)


if __name__ == "__main__":
    main()
