# amaranth: UnusedElaboratable=no
"""A map of registers as hardware, behind AXI4-Lite."""

import functools
import itertools
import operator
import re
from collections.abc import Iterable

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.payload.register_map import Access, Field, RegisterMap
from hw_flow.gateware.payload.retention import retain
from hw_flow.streams.redundancy import COPIES, PRESERVED, majority, voted
from hw_flow.targets import Cost, costs

_WORDS_A_STAGE = 8
_PARITY_BITS = 16  # which two levels of LUTs sum

# The state of the bus. `age` has a bit for each stage between an access's start and its answer.
_ACCESS = StructLayout({"is_busy": 1, "is_write": 1, "accepts": 1, "age": 4, "answers": 1})


def axi_lite_ports(address_bits: int) -> dict[str, wiring.Member]:
    """Those of a subordinate."""
    handshakes = {
        **dict.fromkeys(["awvalid", "wvalid", "bready", "arvalid", "rready"], In(1)),
        **dict.fromkeys(["awready", "wready", "bvalid", "arready", "rvalid"], Out(1)),
    }
    payloads = {"awaddr": In(address_bits), "wdata": In(32), "wstrb": In(4), "bresp": Out(2)}
    payloads |= {"araddr": In(address_bits), "rdata": Out(32), "rresp": Out(2)}
    return {f"s_axi_{name}": port for name, port in sorted((handshakes | payloads).items())}


def any_of(values: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, values, Const(0))


def register_cost(fields: RegisterMap) -> Cost:
    """As counted in synthesis."""
    read = sum(field.bits for field in fields.values() if field.access is not Access.CONSTANT)
    copied = _ACCESS.size + sum(field.bits for field in fields.values() if field.is_voted)
    watched = sum(field.bits for field in fields.values() if _is_watched(field))
    guards = 3.4 * copied + 0.35 * watched
    return costs.logic(
        0.92 * read + guards + 110,
        0.67 * read + 0.6 * guards + 20,
        read + 2 * copied + watched // 12 + 3 * len(fields) + 70,
    )


class RegisterBlock(wiring.Component):
    """Serves one access at a time, in a few clocks. No path leads from an input to an output.

    `value[name]` is each field, which the design drives if it is live. `event[name]` sets a flag
    or steps a count, and `written[name]` is high in the clock before a write shows.
    `word_address`, `data` and `strobes` hold an access until the next, which `waits` puts off.

    A voted setting heals after an upset, and `corrects` pulses. The others, and whatever is added
    to `watched`, share a parity. If that flips, `has_changed` pulses, and the settings that cause
    loss are cleared. The state of the bus is voted too, so no upset can hang it. A stray write
    would need two upsets.
    """

    def __init__(self, fields: RegisterMap) -> None:
        self.fields = fields
        self.value = {
            name: Signal(Shape(field.bits, field.signed), name=_identifier(name), init=_init(field))
            for name, field in fields.items()
        }
        self.event = {name: Signal(name=f"{_identifier(name)}_event") for name in fields}
        self.written = {name: Signal(name=f"{_identifier(name)}_written") for name in fields}
        self.word_address = Signal(fields.address_bits - 2, reset_less=True)
        self.data, self.strobes = Signal(32, reset_less=True), Signal(4, reset_less=True)
        self.waits, self.injects = Signal(name="waits"), Signal(name="injects")
        self.corrects, self.has_changed = Signal(name="corrects"), Signal(name="has_changed")
        self.watched = [self.value[name] for name, field in fields.items() if _is_watched(field)]
        self._disagreements: list[Signal] = []
        super().__init__(axi_lite_ports(fields.address_bits))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        address, data, strobes = self.word_address, self.data, self.strobes
        writes, decodes = Signal(), Signal()
        self._serve(m, address, data, strobes, writes, decodes)
        lanes = Signal(4)
        m.d.sync += lanes.eq(Mux(writes, strobes, 0))

        words = []
        for at in sorted({field.address for field in self.fields.values()}):
            chosen, fields = Signal(name=f"chosen_{at:x}", reset_less=True), self.fields.at(at)
            m.d.sync += chosen.eq(decodes & (address == at // 4))
            enables = Signal(4, name=f"enables_{at:x}")
            m.d.comb += enables.eq(Mux(chosen, lanes, 0))
            for field in fields:
                self._store(m, field, data, enables)
            word = any_of(self.value[field.name].as_unsigned() << field.low for field in fields)
            words.append(Mux(chosen, word, 0))
        groups = []
        for start in range(0, len(words), _WORDS_A_STAGE):
            groups.append(Signal(32, name=f"read_{start}", reset_less=True))
            m.d.sync += groups[-1].eq(any_of(words[start:][:_WORDS_A_STAGE]))
        with m.If(~self.s_axi_rvalid):
            m.d.sync += self.s_axi_rdata.eq(any_of(groups))
        m.d.sync += self.corrects.eq(Cat(self._disagreements).any())
        self._watch(m, lanes.any())
        return m

    def _watch(self, m: Module, is_written: Value) -> None:
        if not any(field.causes_loss for field in self.fields.values()):
            return  # no setting has a safe value to fall back on
        bits = Cat(self.watched)
        for level in itertools.count():
            groups = [bits[low:][:_PARITY_BITS].xor() for low in range(0, len(bits), _PARITY_BITS)]
            bits = Signal(len(groups), name=f"parities_{level}", reset_less=True)
            m.d.sync += bits.eq(Cat(groups))
            if len(groups) == 1:
                break
        # A change that is meant reaches the parity as late as any other.
        earlier, are_meant = Signal(reset_less=True), Signal(level + 2, init=-1 % (4 << level))
        m.d.sync += [earlier.eq(bits), are_meant.eq(Cat(is_written | self.has_changed, are_meant))]
        m.d.sync += self.has_changed.eq((bits != earlier) & ~are_meant[-1])

    def _serve(
        self,
        m: Module,
        address: Signal,
        data: Signal,
        strobes: Signal,
        writes: Signal,
        decodes: Signal,
    ) -> None:
        wants_write = self.s_axi_awvalid & self.s_axi_wvalid
        state, following = map(_ACCESS, voted(m, "access", _ACCESS.size))
        m.d.comb += [
            decodes.eq(state.age[1]),
            writes.eq(state.is_write & state.age[1]),
            self.s_axi_awready.eq(state.age[0] & state.is_write),
            self.s_axi_wready.eq(self.s_axi_awready),
            self.s_axi_arready.eq(state.age[0] & ~state.is_write),
            self.s_axi_bvalid.eq(state.answers & state.is_write),
            self.s_axi_rvalid.eq(state.answers & ~state.is_write),
            following.accepts.eq(0),
            following.age.eq(Cat(state.accepts, state.age)),
        ]
        with m.If(~state.is_busy):
            # When both wait they take turns, so that neither starves the other.
            starts = (wants_write | self.s_axi_arvalid) & ~self.waits
            m.d.comb += [
                following.is_write.eq(wants_write & ~(self.s_axi_arvalid & state.is_write)),
                following.is_busy.eq(starts),
                following.accepts.eq(starts),
            ]
        with m.If(state.accepts):
            m.d.sync += [
                address.eq(Mux(state.is_write, self.s_axi_awaddr, self.s_axi_araddr)[2:]),
                data.eq(self.s_axi_wdata),
                strobes.eq(self.s_axi_wstrb),
            ]
        with m.If(state.age[-1]):
            m.d.comb += following.answers.eq(1)
        with m.If(state.answers & Mux(state.is_write, self.s_axi_bready, self.s_axi_rready)):
            m.d.comb += [following.answers.eq(0), following.is_busy.eq(0)]

    def _store(self, m: Module, field: Field, data: Signal, enables: Signal) -> None:
        value, happened = self.value[field.name], Signal(name=f"{_identifier(field.name)}_happened")
        m.d.sync += happened.eq(self.event[field.name])
        if field.access in (Access.COUNT, Access.NUMBER):
            with m.If(happened):
                m.d.sync += value.eq(value + 1)
        stored, domain = (self._vote(m, field), m.d.comb) if field.is_voted else (value, m.d.sync)
        if field.access.is_writable:
            bits = range(field.low, field.low + field.bits)
            lanes = sorted({bit // 8 for bit in bits})
            m.d.comb += self.written[field.name].eq(Cat(enables[lane] for lane in lanes).any())
            for lane in lanes:
                start, stop = max(8 * lane, bits.start), min(8 * lane + 8, bits.stop)
                part, given = stored[start - field.low : stop - field.low], data[start:stop]
                with m.If(enables[lane]):
                    domain += part.eq(part & ~given if field.access is Access.FLAG else given)
        if field.access is Access.FLAG:
            with m.If(happened):
                m.d.sync += value.eq(1)
        if field.causes_loss:
            with m.If(self.has_changed):
                m.d.sync += value.eq(0)
        if field.is_retained:
            retain(m, value)

    def _vote(self, m: Module, field: Field) -> Signal:
        """Returns what all copies take next. `injects` flips a bit in a copy of `lines`."""
        value, name = self.value[field.name], _identifier(field.name)
        following, disagree = (
            Signal.like(value, name=f"{name}_next"),
            Signal(name=f"{name}_differs"),
        )
        copies = [
            Signal.like(value, name=f"{name}_copy{n}", attrs=PRESERVED) for n in range(COPIES)
        ]
        m.d.comb += [value.eq(majority(*copies)), following.eq(value)]
        m.d.sync += [copy.eq(following) for copy in copies]
        if field.name == "lines":
            m.d.sync += copies[0][0].eq(following[0] ^ self.injects)
        m.d.sync += disagree.eq((copies[0] != copies[1]) | (copies[0] != copies[2]))
        self._disagreements.append(disagree)
        return following


def _is_watched(field: Field) -> bool:
    return field.access is Access.SETTING and not field.is_voted


def _init(field: Field) -> int:
    return field.decode(field.reset << field.low)


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name)
