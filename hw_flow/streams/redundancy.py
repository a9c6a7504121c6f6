"""Copies that vote, and local resets, by which hardware gets over an upset."""

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Signal, Value

COPIES = 3

# A domain with the top level's own reset, wherever it is named. A local reset follows some clocks
# later, and at power-up its flip-flops hold anything until then.
TOP_LEVEL = "top_level"

# The attributes of a flip-flop that synthesis must not merge with its copies, in the words of
# Synplify, Vivado and Quartus. `eda.yosys` acts on the first.
PRESERVED = {"syn_preserve": 1, "dont_touch": "true", "preserve": 1}


def majority(first: Value, second: Value, third: Value) -> Value:
    return first & second | first & third | second & third


def reset_only_by(m: Module, reset: Value, name: str) -> DomainRenamer:
    """Wraps submodules of `m`. `reset` must be a flip-flop that the design's own reset sets.

    Unlike `ResetInserter`, this puts no gate between that flip-flop and all that it resets.
    """
    domain = ClockDomain(name, local=True)
    m.domains += domain
    m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(reset)]
    return DomainRenamer(name)


def voted(m: Module, name: str, bits: int = 1) -> tuple[Signal, Signal]:
    """A register of three copies, which heals in a clock, and resets to 0.

    Returns its value and its next value. The caller drives that, and it holds by default.
    """
    copies = [
        Signal(bits, name=f"{name}_copy{number}", attrs=PRESERVED) for number in range(COPIES)
    ]
    value, following = Signal(bits, name=name), Signal(bits, name=f"{name}_next")
    m.d.comb += [value.eq(majority(*copies)), following.eq(value)]
    m.d.sync += [copy.eq(following) for copy in copies]
    return value, following
