# amaranth: UnusedElaboratable=no
"""The offsets of the frames that are in the aligner."""

from amaranth import Array, Cat, Module, Mux, Shape, Signal
from amaranth.lib import enum, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner.layout import Layout
from hw_flow.gateware.payload.formats import LINES_BITS
from hw_flow.streams import Ram, Stream
from hw_flow.streams.redundancy import COPIES, PRESERVED, voted
from hw_flow.targets import Cost, costs


class _Phase(enum.Enum, shape=3):  # type: ignore[call-arg]
    WAIT = 0
    COPY = 1
    SUBTRACT = 2
    ADD = 3
    ANNOUNCE = 4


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
        voted_bits = 4 * self.bits + 2 * self.bands.bit_length() + 7
        return (
            costs.multiplexer(self.bits, self.bands)
            + costs.counter(self.bands)
            + costs.logic(2 * voted_bits, 2 * voted_bits, (COPIES - 1) * voted_bits)
            + 2 * Ram(self.words, self.bits).cost
            + 5 * costs.adder(self.bits + 1)
            + costs.adder(LINES_BITS + 1, self.bits)
            + costs.logic(3 * self.bits + 60, 2 * self.bits + 40, 12 * self.bits + 40)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        written, read = (Signal(2, name=f"frames_{at}") for at in ("written", "read"))
        # An upset in anything that both users share would shift a frame, and pass its checks.
        mosts = {
            name: Array(
                Signal(self.bits, name=f"{name}_most{copy}", attrs=PRESERVED) for copy in range(2)
            )
            for name in ("writer", "reader")
        }
        phase, next_phase = voted(m, "phase", Shape.cast(_Phase).width)
        copied, next_copied = voted(m, "frames_copied", 2)
        band, next_band = voted(m, "band", (self.bands - 1).bit_length())
        most, next_most = voted(m, "most", self.bits)
        least, next_least = voted(m, "least", self.bits)
        spread, next_spread = voted(m, "spread", self.bits)
        offset, next_offset = voted(m, "offset", self.bits)
        has_offset, gets_offset = voted(m, "has_offset")
        address, next_address = voted(m, "address", len(band) + 1)
        m.d.comb += [
            next_offset.eq(Array(self.offsets)[band]),
            gets_offset.eq(phase == _Phase.COPY),
            next_address.eq(Cat(band, copied[0])),
            self.spread.eq(spread),
        ]
        with m.If(has_offset):
            m.d.comb += next_most.eq(Mux(offset > most, offset, most))
            m.d.comb += next_least.eq(Mux(offset < least, offset, least))

        height = self.heights.payload + spread
        is_free = (copied == written) & ((copied ^ read) != 2)
        with m.Switch(phase):
            with m.Case(_Phase.WAIT), m.If(self.heights.valid & is_free):
                m.d.comb += [next_most.eq(0), next_least.eq(-1), next_phase.eq(_Phase.COPY)]
            with m.Case(_Phase.COPY):
                m.d.comb += next_band.eq(band + 1)
                with m.If(band == self.bands - 1):
                    m.d.comb += [next_band.eq(0), next_phase.eq(_Phase.SUBTRACT)]
            with m.Case(_Phase.SUBTRACT), m.If(~has_offset):
                m.d.comb += [next_spread.eq(most - least), next_phase.eq(_Phase.ADD)]
                m.d.sync += [own[copied[0]].eq(most) for own in mosts.values()]
            with m.Case(_Phase.ADD):
                is_open_ended = (self.heights.payload == 0) | height[-1]
                m.d.sync += self.aligned_heights.payload.eq(Mux(is_open_ended, 0, height))
                m.d.comb += next_phase.eq(_Phase.ANNOUNCE)
            with m.Case(_Phase.ANNOUNCE):
                m.d.comb += self.aligned_heights.valid.eq(1)
                with m.If(self.aligned_heights.ready):
                    m.d.comb += self.heights.ready.eq(1)
                    m.d.comb += [next_copied.eq(copied + 1), next_phase.eq(_Phase.WAIT)]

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
