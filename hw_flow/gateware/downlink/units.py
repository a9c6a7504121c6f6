"""From a kernel's beats to words, which wait until a packet's worth is there."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.downlink.packets import DATA_BYTES, WORD
from hw_flow.gateware.downlink.monitors import pseudo_random
from hw_flow.streams import Fifo, PacketBeat, Stream, link
from hw_flow.streams.queues import QueueShape
from hw_flow.targets import Cost, costs

WORD_BITS = 8 * WORD
DATA_WORDS = DATA_BYTES // WORD

# `fill` counts the bytes of a unit's last word that are not part of it.
UNIT_WORD = data.StructLayout({"word": WORD_BITS, "fill": 2, "is_last": 1})
_MARKED_WORD = data.StructLayout({"word": WORD_BITS, "mark": 4})  # which fills block RAM's 36 bits
# The data of one packet, which waits whole in its queue. If `is_odd` is not that of the segment
# being sent, or `ending` not the mark of the last word, the queue is out of step.
PIECE = data.StructLayout(
    {
        "words": DATA_WORDS.bit_length(),
        "fill": 2,
        "ending": _MARKED_WORD["mark"].width,
        **dict.fromkeys(["is_last", "is_odd", "descriptor_parity"], 1),
    }
)


class WordSplitter(wiring.Component):
    """Cuts the beats of one unit after each reset into words."""

    def __init__(self, beat_bytes: int) -> None:
        super().__init__(
            {"i": In(Stream(PacketBeat(beat_bytes))), "o": Out(Stream(UNIT_WORD.size))}
        )

    def elaborate(self, platform: object) -> Module:
        m, beat, out = Module(), self.i.payload, UNIT_WORD(self.o.payload)
        part = Signal(range(len(beat.keep) // WORD))
        keep = beat.keep.word_select(part, WORD)
        ends_beat = ~Cat(beat.keep[WORD::WORD], 0).bit_select(part, 1)
        m.d.comb += [
            out.word.eq(beat.data.word_select(part, WORD_BITS)),
            out.fill.eq(sum(~keep[1:])),
            out.is_last.eq(beat.last & ends_beat),
            self.o.valid.eq(self.i.valid),
            self.i.ready.eq(self.o.ready & ends_beat),
        ]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += part.eq(Mux(ends_beat, 0, part + 1))
        return m


class Trimmer(wiring.Component):
    """Passes one unit after each reset, or only its first `opening_words`.

    The last of those waits until `keeps` or `drops` says which. The rest of a dropped unit is
    taken all the same.
    """

    def __init__(self, opening_words: int) -> None:
        self.opening_words = opening_words
        streams = {"i": In(Stream(UNIT_WORD.size)), "o": Out(Stream(UNIT_WORD.size))}
        super().__init__({**streams, "keeps": In(1), "drops": In(1)})

    def elaborate(self, platform: object) -> Module:
        m, out = Module(), UNIT_WORD(self.o.payload)
        passed = Signal(range(self.opening_words))
        passes = Signal(init=1)
        ends_opening = Signal()
        is_decided = Signal()
        is_dropping = Signal()
        m.d.comb += [
            out.eq(self.i.payload),
            self.o.valid.eq(self.i.valid & passes),
            self.i.ready.eq((self.o.ready & passes) | is_dropping),
        ]
        with m.If(ends_opening):
            m.d.comb += out.is_last.eq(1)
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [passed.eq(passed + 1), is_dropping.eq(ends_opening)]
            m.d.sync += passes.eq(~ends_opening & (is_decided | (passed != self.opening_words - 2)))
        with m.If(~passes & ~is_decided & (self.keeps | self.drops)):
            m.d.sync += [passes.eq(1), is_decided.eq(1), ends_opening.eq(~self.keeps)]
        return m


class UnitQueue(wiring.Component):
    """Holds `depth` words of units, and says when a packet's worth is there.

    A packet's header gives its length, so none can start before its data is complete.

    Each word gets a mark from a sequence, and `is_out_of_step` pulses if it leaves with the wrong
    one. So a word that is lost or repeated shows within two words, even where all are alike.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth
        super().__init__(
            {
                "i": In(Stream(UNIT_WORD.size)),
                **dict.fromkeys(["is_odd", "descriptor_parity"], In(1)),
                "words": Out(Stream(_MARKED_WORD)),
                "pieces": Out(Stream(PIECE.size)),
                "is_out_of_step": Out(1),
            }
        )

    @staticmethod
    def _shapes(depth: int) -> list[QueueShape]:
        return [
            QueueShape(_MARKED_WORD.size, depth),
            QueueShape(PIECE.size, depth // DATA_WORDS + 2),
        ]

    @classmethod
    def cost(cls, depth: int) -> Cost:
        return sum((shape.cost for shape in cls._shapes(depth)), costs.logic(72, 50, 27))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words, pieces = (Fifo(shape.bits, shape.depth) for shape in self._shapes(self.depth))
        m.submodules.words, m.submodules.pieces = words, pieces
        link(m, words.o, self.words)
        wiring.connect(m, pieces.o, wiring.flipped(self.pieces))

        given, piece = UNIT_WORD(self.i.payload), PIECE(pieces.i.payload)
        count = Signal(range(DATA_WORDS + 1), init=1)
        is_full = Signal()
        leaves = words.o.valid & words.o.ready
        mark = pseudo_random(m, words.i.valid, "write_sequence")[::2]
        due_mark = pseudo_random(m, leaves, "read_sequence")[::2]
        m.d.sync += self.is_out_of_step.eq(leaves & (self.words.payload.mark != due_mark))
        m.d.comb += [
            self.i.ready.eq(words.i.ready & pieces.i.ready),
            words.i.payload.eq(Cat(given.word, mark)),
            words.i.valid.eq(self.i.valid & self.i.ready),
            pieces.i.valid.eq(words.i.valid & (is_full | given.is_last)),
            piece.words.eq(count),
            piece.fill.eq(given.fill),
            piece.is_last.eq(given.is_last),
            piece.is_odd.eq(self.is_odd),
            piece.descriptor_parity.eq(self.descriptor_parity),
            piece.ending.eq(mark),
        ]
        with m.If(words.i.valid):
            m.d.sync += count.eq(Mux(is_full | given.is_last, 1, count + 1))
            m.d.sync += is_full.eq((count == DATA_WORDS - 1) & ~given.is_last)
        return m
