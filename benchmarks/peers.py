"""What mdos itself costs, beside three other agents, against one instant scripted model.

Run it as `make bench`. It exits 1 if a ratio misses its target. See docs/measurements.md.
"""

import shutil
import sys
from statistics import mean, median

from harness import MB, Agent, Mdos, Run, machine, measure, options, positive, progress
from instant_model import InstantModel
from peer_agents import PEERS

LAUNCH, ACTION, MEMORY = "Launch to first request, ms", "Each action, ms", "Peak memory, MB"
TARGETS = {LAUNCH: 0.6, ACTION: 1 / 3, MEMORY: 0.8}


def warm_up(agent: Agent, model: InstantModel) -> None:
    """Compile its bytecode and fill its caches, and fail if it tries to fetch anything.

    Only this run has a proxy, because one makes some HTTP clients slower to start.
    """
    proxy = {"http_proxy": model.origin, "https_proxy": model.origin, "no_proxy": "127.0.0.1"}
    measure(agent, model, 2, env=proxy)


def figures(long: Run, short: Run) -> dict[str, float]:
    return {
        LAUNCH: long.launch * 1000,
        ACTION: mean(long.actions) * 1000,
        MEMORY: sum(short.peak_bytes) / MB,
        "The median action, ms": median(long.actions) * 1000,
        "The first action, ms": long.actions[0] * 1000,
        "Launch to exit, s": long.total,
    }


def report(rounds: dict[str, list[dict[str, float]]]) -> bool:
    """Print a Markdown table of medians and ranges, and say whether every target is met."""
    met, peers = True, [name for name in rounds if name != Mdos.name]
    columns = [*rounds, *(["mdos / best peer", "Target"] if peers else [])]
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in rounds[Mdos.name][0]:
        values = {name: [one[row] for one in seen] for name, seen in rounds.items()}
        places = 0 if row == LAUNCH else 1
        cells = [
            f"{median(v):.{places}f} ({min(v):.{places}f} to {max(v):.{places}f})"
            for v in values.values()
        ]
        if peers:
            ratio = median(values[Mdos.name]) / min(median(values[name]) for name in peers)
            cells += [f"{ratio:.2f}", ""]
            if target := TARGETS.get(row):
                met &= ratio <= target
                cells[-1] = f"{target:.2f}: {'met' if ratio <= target else 'MISSED'}"
        print(f"| {row} | {' | '.join(cells)} |")
    return met


def main() -> int:
    parser = options(__doc__, rounds=5)
    parser.add_argument("--actions", type=positive, default=200, help="default: %(default)s")
    parser.add_argument(
        "--only",
        action="append",
        choices=[Mdos.name, *(peer.name for peer in PEERS)],
        help="run mdos alone, or beside this peer alone; may be repeated",
    )
    given = parser.parse_args()
    scratch, model = given.cache / "peers", InstantModel()
    shutil.rmtree(scratch, ignore_errors=True)
    mdos = Mdos(scratch / Mdos.name)
    chosen = [peer for peer in PEERS if not given.only or peer.name in given.only]
    agents = [*(peer(scratch / peer.name, given.cache / "environments") for peer in chosen), mdos]
    for agent in agents:
        agent.set_up()
        warm_up(agent, model)

    rounds: dict[str, list[dict[str, float]]] = {agent.name: [] for agent in agents}
    for number in range(given.rounds):
        first = number % len(agents)
        for agent in agents[first:] + agents[:first]:
            long = measure(agent, model, given.actions)
            short = measure(agent, model, 1, memory=True)
            rounds[agent.name].append(figures(long, short))
            progress(
                f"round {number + 1}, {agent.name}: launch {long.launch * 1000:.0f} ms, "
                f"action {mean(long.actions) * 1000:.1f} ms, "
                f"processes {' + '.join(f'{peak / MB:.1f}' for peak in short.peak_bytes)} MB"
            )
    print(f"\n{machine()}. Sandbox: {mdos.sandbox()}.")
    print(f"Median (range) of {given.rounds} rounds of {given.actions} actions.\n")
    return 0 if report(rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
