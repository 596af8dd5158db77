"""How often a whole search ends in an offer, when the truth about its variants is known.

Run it as `python benchmarks/promotion.py`. Each row is 1,000 seeded searches of 8 rounds.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.simulation import offers

WORLDS = {
    "the same": {"gain": 0},
    "the same on average, but better and worse by case": {"gain": 0, "uneven": True},
    "15 points worse, at half the cost": {"gain": -0.15, "tokens": 50},
    "the same, at half the cost": {"gain": 0, "tokens": 50},
    "10 points better": {"gain": 0.1},
    "25 points better": {"gain": 0.25},
    "25 points better on average, unevenly": {"gain": 0.25, "uneven": True},
    "25 points better, on the third use": {"gain": 0.25, "use": 3},
    "25 points better, with 12 sealed cases": {"gain": 0.25, "cases": 24},
}

if __name__ == "__main__":
    print("| The variants are | Had a finalist | Offered |\n|---|---|---|")
    for name, world in WORLDS.items():
        finalists, offered = offers(**world)
        print(f"| {name} | {finalists:.1%} | {offered:.1%} |", flush=True)
