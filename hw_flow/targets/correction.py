"""What it costs, in area and in time, to correct the errors of memories and registers."""

import itertools
from dataclasses import replace

from hw_flow.targets import costs
from hw_flow.targets.costs import Cost, piece
from hw_flow.targets.family import Family

# In LUTs: the check bits and the scrubber's choice; and the syndrome, the repair and that choice.
_LEVELS_IN, _LEVELS_OUT = 3, 4


def correcting(family: Family) -> Family:
    """The family as `protection = "correct"` builds on it. Schedules then allow for the code."""
    ns = family.delays
    delays = replace(
        ns,
        small_ram=ns.small_ram + _LEVELS_OUT * ns.lut,
        block_ram=ns.block_ram + _LEVELS_OUT * ns.lut,
        block_ram_entry=ns.block_ram_entry + _LEVELS_IN * ns.lut,
    )
    return family if family.corrects else replace(family, corrects=True, delays=delays)


def check_bits(bits: int) -> int:
    """Of a Hamming code that corrects one error in a word."""
    return next(count for count in itertools.count(2) if bits + count < 1 << count)


def voters(bits: int) -> Cost:
    """Two more copies of each bit, their vote, and the enables that must now be logic."""
    return bits * costs.logic(1.6, 1.2, 2)


@piece
def corrector(family: Family, bits: int) -> Cost:
    """A `streams.correction.Corrector`, where there is one."""
    if not family.corrects:
        return Cost()
    checks = check_bits(bits)
    parities = 2 * checks * costs.gate(2 + 5 * bits // (2 * checks))
    return parities + bits * costs.logic(1.5, 1) + costs.logic(8, 5, 7)


@piece
def ram(
    family: Family,
    words: int,
    bits: int,
    *,
    block: bool,
    preloaded: bool = False,
    single_row: bool = False,
) -> Cost:
    """`costs.ram` with its correction, where there is one. A `preloaded` one is scrubbed too."""
    is_corrected = family.corrects and bits > 0
    stored = bits + check_bits(bits) * is_corrected
    cost = costs.ram(words, stored, block=block, preloaded=preloaded, single_row=single_row)
    if not is_corrected:
        return cost
    address_bits = words.bit_length()
    cost += corrector(bits) + costs.gate(2 * address_bits)
    if preloaded:
        cost += costs.counter(words) + costs.multiplexer(2 * (bits + address_bits), 2)
        cost += costs.gate(2 * address_bits) + costs.logic(10, 7, bits + address_bits + 9)
    return cost
