# amaranth: UnusedElaboratable=no
"""The offsets of the frames that are in the aligner."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner.layout import Layout
from hw_flow.gateware.payload.formats import LINES_BITS
from hw_flow.streams import Ram, Stream
from hw_flow.streams.counters import Round
from hw_flow.streams.redundancy import PRESERVED
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs


def lookup(layout: Layout) -> wiring.Signature:
    """A user's port. The lines by which `band` is delayed come two clocks after it.

    The user may work while it `has_frame`, and says when it `finishes` with that frame.
    """
    return wiring.Signature(
        {
            "band": Out(range(layout.swath.bands)),
            "finishes": Out(1),
            "has_frame": In(1),
            "delay": In(layout.offset_bits),
        }
    )


class OffsetTable(wiring.Component):
    """Copies the offsets as each frame starts, so that no later change can tear the frame.

    It keeps two copies, since the writer may be a frame ahead of the reader. A frame's height
    passes from `heights` to `aligned_heights`, grown by the spread of its offsets.
    """

    def __init__(self, layout: Layout) -> None:
        self.bands, self.bits = layout.swath.bands, layout.offset_bits
        self.words = 2 << (self.bands - 1).bit_length()
        super().__init__(
            {
                "offsets": In(self.bits).array(self.bands),
                "spread": Out(self.bits),  # of the writer's frame
                "heights": In(Stream(LINES_BITS)),
                "aligned_heights": Out(Stream(LINES_BITS)),
                **dict.fromkeys(["writer", "reader"], In(lookup(layout))),
            }
        )

    @property
    def cost(self) -> Cost:
        return (
            costs.multiplexer(self.bits, self.bands)
            + costs.counter(self.bands)
            + 2 * Ram(self.words, self.bits).cost
            + 5 * costs.adder(self.bits + 1)
            + costs.adder(LINES_BITS + 1, self.bits)
            + costs.logic(3 * self.bits + 60, 2 * self.bits + 40, 12 * self.bits + 40)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        copied, written, read = (
            Signal(2, name=f"frames_{at}") for at in ("copied", "written", "read")
        )
        most, least = (Signal(self.bits, name=name) for name in ("most", "least"))
        # An upset in one that both users shared would shift a frame, and pass its checks.
        mosts = {
            name: Array(
                Signal(self.bits, name=f"{name}_most{copy}", attrs=PRESERVED) for copy in range(2)
            )
            for name in ("writer", "reader")
        }
        copies = Signal()
        band = Round(m, self.bands, copies, "band")
        offset = delayed(m, Array(self.offsets)[band.value], "offset")
        has_offset = delayed(m, copies, "has_offset", reset=True)
        address = delayed(m, Cat(band.value, copied[0]), "address")
        with m.If(has_offset):
            m.d.sync += most.eq(Mux(offset > most, offset, most))
            m.d.sync += least.eq(Mux(offset < least, offset, least))

        height = self.heights.payload + self.spread
        with m.FSM():
            is_free = (copied == written) & ((copied ^ read) != 2)
            with m.State("wait"), m.If(self.heights.valid & is_free):
                m.d.sync += [most.eq(0), least.eq(-1)]
                m.next = "copy"
            with m.State("copy"):
                m.d.comb += copies.eq(1)
                with m.If(band.last):
                    m.next = "subtract"
            with m.State("subtract"), m.If(~has_offset):
                m.d.sync += self.spread.eq(most - least)
                m.d.sync += [own[copied[0]].eq(most) for own in mosts.values()]
                m.next = "add"
            with m.State("add"):
                is_open_ended = (self.heights.payload == 0) | height[-1]
                m.d.sync += self.aligned_heights.payload.eq(Mux(is_open_ended, 0, height))
                m.next = "announce"
            with m.State("announce"):
                m.d.comb += self.aligned_heights.valid.eq(1)
                with m.If(self.aligned_heights.ready):
                    m.d.comb += self.heights.ready.eq(1)
                    m.d.sync += copied.eq(copied + 1)
                    m.next = "wait"

        for name, frames in (("writer", written), ("reader", read)):
            user = getattr(self, name)
            m.submodules[f"{name}_copies"] = ram = Ram(self.words, self.bits)
            m.d.comb += [ram.write.addr.eq(address), ram.write.data.eq(offset)]
            m.d.comb += [ram.write.en.eq(has_offset), ram.read.addr.eq(Cat(user.band, frames[0]))]
            m.d.sync += [
                user.delay.eq(mosts[name][frames[0]] - ram.read.data),
                user.has_frame.eq((frames != copied) & ~user.finishes),
                frames.eq(frames + user.finishes),
            ]
        return m
