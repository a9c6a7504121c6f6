# amaranth: UnusedElaboratable=no
"""Where the aligner keeps each sample.

The memory is a ring of slots, each for one line of the aligned scene. A line is cut into tiles of
some columns. A slot holds tile after tile, and a tile band after band. One band of one tile is a
strip, and takes one burst or a few.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from amaranth import Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.bus import Load, Packing
from hw_flow.gateware.front_end.reorder import Order
from hw_flow.gateware.payload.formats import Swath
from hw_flow.streams.counters import Round
from hw_flow.targets import Cost, costs

_PAUSE_CLOCKS = 3


@dataclass(frozen=True)
class Layout:
    swath: Swath
    packing: Packing
    offset_bits: int
    checked_bits: int  # the low bits of a sample, which signatures cover

    @cached_property
    def tile_columns(self) -> int:
        """A divisor of the width that fills half a burst or more, and one burst if it can."""
        width, burst = self.swath.width, self.packing.burst_samples
        sizes = [size for size in range(burst // 2, width) if width % size == 0] + [width]
        return max((size for size in sizes if size <= burst), default=sizes[0])

    @property
    def tiles(self) -> int:
        return self.swath.width // self.tile_columns

    @property
    def strip_bursts(self) -> int:
        return math.ceil(self.tile_columns / self.packing.burst_samples)

    @property
    def line_bursts(self) -> int:
        return self.tiles * self.swath.bands * self.strip_bursts

    @property
    def place_bits(self) -> int:
        """Of a burst's place in its slot."""
        return (self.line_bursts - 1).bit_length()

    @property
    def slot_bits(self) -> int:
        """Twice the largest offset, so that a frame can enter while the one before it leaves."""
        return self.offset_bits + 1

    @property
    def line_bits(self) -> int:
        """Lines are counted round a range that outlasts the ring and every queue."""
        return self.slot_bits + 3

    @property
    def load(self) -> Load:
        strips, words = self.tiles * self.swath.bands, -(-self.tile_columns // self.packing.lanes)
        samples = strips * self.tile_columns
        return Load(samples, strips * words, self.line_bursts, skips=1)  # the line's end


class Walk(wiring.Component):
    """Steps through a line's bursts: tile by tile for "bip", and band by band for "bil".

    It `is_astray` if its place and its counters disagree on where a line ends. An upset place can
    move whole strips round their line, which a signature does not show.
    """

    def __init__(self, layout: Layout, order: Order) -> None:
        self.layout, self.order = layout, order
        where = {"band": Out(range(layout.swath.bands)), "place": Out(layout.place_bits)}
        where["extent"] = Out(layout.packing.extent.size)
        ends = dict.fromkeys(["ends_strip", "ends_line", "is_astray"], Out(1))
        super().__init__({"step": In(1), "clear": In(1), **where, **ends})

    @staticmethod
    def cost(layout: Layout) -> Cost:
        counts = layout.strip_bursts, layout.tiles, layout.swath.bands
        bits = layout.place_bits
        place = costs.adder(bits) + costs.logic(bits, bits, bits + 1) + costs.gate(bits + 1)
        return sum(map(costs.counter, counts), place)

    def elaborate(self, platform: object) -> Module:
        m, layout = Module(), self.layout
        burst = Round(m, layout.strip_bursts, self.step, "burst")
        next_strip = self.step & burst.last
        if self.order == "bip":
            band = Round(m, layout.swath.bands, next_strip, "band")
            tile = Round(m, layout.tiles, next_strip & band.last, "tile")
            following = self.place + 1
        else:
            tile = Round(m, layout.tiles, next_strip, "tile")
            band = Round(m, layout.swath.bands, next_strip & tile.last, "band")
            tile_bursts = layout.swath.bands * layout.strip_bursts
            to_strip = Mux(
                tile.last, -(layout.tiles - 1) * tile_bursts, tile_bursts - layout.strip_bursts
            )
            following = self.place + Mux(burst.last, to_strip + 1, 1)
        full = layout.packing.burst_samples
        rest = (layout.tile_columns - 1) % full + 1
        m.d.comb += [
            self.band.eq(band.value),
            self.extent.eq(Mux(burst.last, *map(layout.packing.extent_of, (rest, full)))),
            self.ends_strip.eq(burst.last),
            self.ends_line.eq(burst.last & band.last & tile.last),
        ]
        m.d.sync += self.is_astray.eq(self.ends_line != (self.place == layout.line_bursts - 1))
        with m.If(self.step):
            m.d.sync += self.place.eq(Mux(self.ends_line, 0, following))
        return ResetInserter(self.clear)(m)


def pause_after(m: Module, event: Value, name: str) -> Value:
    """High for some clocks after `event`, in which what depends on it passes its registers."""
    recent = Signal(_PAUSE_CLOCKS, name=name, init=(1 << _PAUSE_CLOCKS) - 1)
    m.d.sync += recent.eq(Mux(event, -1, recent >> 1))
    return recent[0]
