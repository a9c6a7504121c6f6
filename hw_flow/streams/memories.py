# amaranth: UnusedElaboratable=no
"""The one place where memories are made.

Their kind is chosen here and not by synthesis, so that their cost is known. It follows the family
that the design is elaborated for. Where that family `corrects`, each word carries check bits, and
a memory that has contents, and so is seldom written, is scrubbed.
"""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory, ReadPort, WritePort
from amaranth.lib.wiring import Out

from hw_flow.streams import scrubbing
from hw_flow.streams.correction import Corrector, codeword
from hw_flow.streams.redundancy import TOP_LEVEL
from hw_flow.streams.registers import delayed
from hw_flow.targets import REFERENCE_FAMILY, Cost, Family, correction, costs
from hw_flow.targets.correction import check_bits
from hw_flow.targets.memories import Column, RamKind
from hw_flow.targets.tooling import SMALL_RAM

# An attribute that says what Amaranth cannot: the words start undefined. `to_rtl` acts on it.
NO_CONTENTS = "no_contents"


def needs_block_ram(depth: int, bits: int) -> bool:
    return depth > 64 and depth * bits > 4096


def family_of(platform: Family | None) -> Family:
    """Amaranth's own simulator elaborates for no platform."""
    return platform or REFERENCE_FAMILY


class Ram(wiring.Component):
    """A memory with the ports `write` and `read`, each with `addr`, `data` and `en`.

    `read.data` follows a clock after its address, or at once if `read_domain` is "comb", which
    block RAM cannot do. A word that is read in the clock that writes it is undefined, and so is
    one that was never written, unless there are `contents`. So that these outlast a power-up, such
    a memory ignores writes during the top level's reset.

    Without `block`, the size decides. `single_row` spends more blocks, where that spares a slow
    multiplexer behind them. A `bare` memory never corrects errors, because its user does.
    """

    def __init__(
        self,
        words: int,
        bits: int,
        *,
        block: bool | None = None,
        contents: Sequence[int] = (),
        single_row: bool = False,
        write_domain: str = "sync",
        read_domain: str = "sync",
        bare: bool = False,
    ) -> None:
        self.words, self.bits, self.contents, self.bare = words, bits, contents, bare
        self._starts_defined = bool(contents)
        self.block = needs_block_ram(words, bits) if block is None else block
        self.single_row, self.write_domain, self.read_domain = single_row, write_domain, read_domain
        address_bits = (words - 1).bit_length()
        super().__init__(
            {
                "write": Out(WritePort.Signature(addr_width=address_bits, shape=bits)),
                "read": Out(ReadPort.Signature(addr_width=address_bits, shape=bits)),
            }
        )

    @property
    def _needs_more_than_ultra_ram(self) -> bool:
        """UltraRAM has one clock, and cannot be preloaded."""
        return bool(self.contents) or self.read_domain != self.write_domain

    @property
    def cost(self) -> Cost:
        cost = (costs.ram if self.bare else correction.ram)(
            self.words,
            self.bits,
            block=self.block,
            preloaded=self._needs_more_than_ultra_ram,
            single_row=self.single_row,
        )
        return cost + costs.registers(-self.bits if self.read_domain == "comb" else 0)

    def elaborate(self, platform: Family | None) -> Module:
        if family_of(platform).corrects and self.bits and not self.bare:
            return self._corrected()
        m = Module()
        kind = family_of(platform).memories.kind_for(
            self.words, self.bits, block=self.block, preloaded=self._needs_more_than_ultra_ram
        )
        wanted = {
            "ram_style": kind.style,
            "no_rw_check": 1,  # spares block RAM a bypass
            SMALL_RAM: int(not self.block),
            NO_CONTENTS: int(
                not self._starts_defined or kind is family_of(platform).memories.ultra
            ),
        }
        attributes = {name: value for name, value in wanted.items() if value}
        found, low = [], 0
        for bits, shape in _columns(kind, self.words, self.bits, self.block, self.single_row):
            lanes, lane_bits = shape.lanes, bits if shape.lanes == 1 else shape.bits
            m.submodules[f"from_bit{low}"] = memory = Memory(
                shape=lanes * lane_bits,
                depth=-(-self.words // lanes),
                init=_bit_slices(self.contents, low, bits),
                attrs=attributes,
            )
            self._write(m, memory, self.write.data[low:][:lane_bits], lane_bits, lanes)
            found.append(self._read(m, memory, lane_bits, lanes)[:bits])
            low += bits
        m.d.comb += self.read.data.eq(Cat(found))
        return m

    def _corrected(self) -> Module:
        m = Module()
        m.submodules.corrector = code = Corrector(self.bits)
        m.submodules.cells = cells = Ram(
            self.words,
            self.bits + check_bits(self.bits),
            block=self.block,
            contents=[codeword(word, self.bits) for word in self.contents],
            single_row=self.single_row,
            write_domain=self.write_domain,
            read_domain=self.read_domain,
            bare=True,
        )
        cells._starts_defined = True  # as zeros, so that an unwritten word counts as no error
        scrubbing.connect_directly(m, self, cells, code)
        if self.read_domain == "comb":
            m.d.comb += code.is_read.eq(1)
        elif self.read_domain == self.write_domain:
            m.d.comb += code.is_read.eq(scrubbing.gives_word(m, cells))
        else:
            m.d.comb += code.is_read.eq(delayed(m, self.read.en, "gives_word", reset=True))
        if self.contents and self.read_domain == "comb":
            scrubbing.scrub_where_read(m, self, cells, code)
        elif self.contents:
            scrubbing.scrub_in_spare_clocks(m, self, cells, code, self.words)
        return m

    def _write(self, m: Module, memory: Memory, data: Value, lane_bits: int, lanes: int) -> None:
        port = memory.write_port(domain=self.write_domain, granularity=lane_bits)
        lane, row = _split(self.write.addr, lanes)
        writes = self.write.en & ~ResetSignal(TOP_LEVEL) if self.contents else self.write.en
        m.d.comb += [port.addr.eq(row), port.en.eq(writes << lane if lanes > 1 else writes)]
        m.d.comb += [port.data.word_select(each, lane_bits).eq(data) for each in range(lanes)]

    def _read(self, m: Module, memory: Memory, lane_bits: int, lanes: int) -> Value:
        port = memory.read_port(domain=self.read_domain)
        lane, row = _split(self.read.addr, lanes)
        m.d.comb += port.addr.eq(row)
        if self.read_domain != "comb":
            m.d.comb += port.en.eq(self.read.en)
        if lanes == 1:
            return port.data
        read_lane = Signal.like(lane, reset_less=True)
        m.d[self.read_domain] += read_lane.eq(Mux(self.read.en, lane, read_lane))
        words = [port.data.word_select(each, lane_bits) for each in range(lanes)]
        for bit in read_lane:
            words = [Mux(bit, odd, even) for even, odd in zip(words[::2], words[1::2], strict=True)]
        return words[0]


class Rom(wiring.Component):
    """Fixed words behind the port `read`, whose `data` follows a clock after its `addr`.

    It is block RAM or else logic, which suits at most 64 words.
    """

    def __init__(
        self, contents: Sequence[int], bits: int, *, block: bool, single_row: bool = False
    ) -> None:
        self.contents, self.bits, self.block, self.single_row = contents, bits, block, single_row
        address_bits = (len(contents) - 1).bit_length()
        super().__init__({"read": Out(ReadPort.Signature(addr_width=address_bits, shape=bits))})

    @property
    def cost(self) -> Cost:
        words = len(self.contents)
        if self.block:
            return correction.ram(
                words, self.bits, block=True, preloaded=True, single_row=self.single_row
            )
        return costs.rom(np.array([_bit_slices(self.contents, bit, 1) for bit in range(self.bits)]))

    def elaborate(self, platform: Family | None) -> Module:
        m, words = Module(), len(self.contents)
        if self.block and family_of(platform).corrects:
            m.submodules.words = ram = Ram(
                words, self.bits, contents=self.contents, block=True, single_row=self.single_row
            )
            m.d.comb += [ram.read.addr.eq(self.read.addr), ram.read.en.eq(self.read.en)]
            m.d.comb += self.read.data.eq(ram.read.data)
            return m
        kind = family_of(platform).memories.block
        found, low = [], 0
        for bits, _ in _columns(kind, words, self.bits, self.block, self.single_row):
            m.submodules[f"from_bit{low}"] = memory = Memory(
                shape=bits,
                depth=words,
                init=_bit_slices(self.contents, low, bits),
                attrs={"rom_style": "block" if self.block else "logic"},
            )
            port = memory.read_port()
            m.d.comb += [port.addr.eq(self.read.addr), port.en.eq(self.read.en)]
            found.append(port.data)
            low += bits
        m.d.comb += self.read.data.eq(Cat(found))
        return m


def _columns(kind: RamKind, words: int, bits: int, block: bool, single_row: bool) -> list[Column]:
    """Block RAM is cut to the width of its cells, which leaves synthesis no choice to make."""
    if block:
        return kind.columns(words, bits, single_row=single_row)
    return [Column(bits, kind.shape_for(words, bits))] if bits else []


def _bit_slices(words: Sequence[int], low: int, bits: int) -> list[int]:
    return [(word >> low) % (1 << bits) for word in words]


def _split(address: Value, lanes: int) -> tuple[Value, Value]:
    """Into a lane and a row."""
    bits = (lanes - 1).bit_length()
    return address[:bits], address[bits:]
