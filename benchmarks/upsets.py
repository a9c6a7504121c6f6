"""Campaigns of upsets, as rows for the manual.

python benchmarks/upsets.py lossless narrow-payload --upsets 10000 --protection detect
"""

import argparse

from hw_flow.flow.designs import Design, load_design
from hw_flow.flow.verify import verify

SAMPLES = {"dynamic_range": 14, "signed": False}
PAYLOAD = {
    "width": 16,
    "clock_mhz": 50,
    "compressor": SAMPLES | {"nz": 4},
    "screen": {"model": "vnir", "clocks_per_pixel": 8},
    "downlink": {"segment_lines": 2},
    "sensor": {"bands": ["B2", "B3", "B4", "B8"], "order": "bil"},
}
PAYLOAD_LINES = 16  # in a shorter frame, most blocks would mostly be waiting for the network
EXTERNAL = {
    "sensor": PAYLOAD["sensor"] | {"line_offsets": [0, 1, 3, 2]},
    "memory": {"raw_delay": True, "latency_clocks": 10},
}
NARROW = {
    "narrow-payload": PAYLOAD,
    "narrow-payload-external": PAYLOAD | EXTERNAL,
    "lanes": {"width": 16, "samples_per_clock": 4, "compressor": SAMPLES | {"nz": 30}},
}


def design_of(name: str, protection: str) -> Design:
    settings = NARROW[name] if name in NARROW else dict(load_design(name))
    return Design.from_dict(settings | {"protection": protection})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="+", help=f"shipped ones, or {', '.join(NARROW)}")
    parser.add_argument("--upsets", type=int, default=10_000)
    parser.add_argument("--protection", default="detect")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.designs:
        design = design_of(name, options.protection)
        lines = PAYLOAD_LINES if design.downlink else None if name in NARROW else 2
        result = verify(design, lines=lines, upsets=options.upsets, seed=options.seed).upsets
        for kind, tally in (("Registers", result.registers), ("Memories", result.memories)):
            counts = tally.bits, tally.harmless, tally.flagged, tally.silent, tally.stuck
            print(f"| `{name}` | {kind} |", *(f"{count:,} |" for count in counts), flush=True)
        for escape in result.escapes:
            print(escape, flush=True)


if __name__ == "__main__":
    main()
