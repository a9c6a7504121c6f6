"""From units to space packets, a word of four bytes a clock."""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from hw_flow.downlink.packets import (
    COUNTS,
    CRC_BYTES,
    FORMAT_VERSION,
    HEADER_BYTES,
    TRAILER,
    WORD,
    Kind,
)
from hw_flow.downlink.segments import DESCRIPTOR_BYTES
from hw_flow.gateware.downlink.segmenter import OPENING
from hw_flow.gateware.downlink.units import PIECE, WORD_BITS, UnitQueue
from hw_flow.streams import PacketBeat, SkidBuffer, Stream

# A word on its way to the CRC. One that `seals` is only a place for the packet's CRC, and has the
# `parity` of those before it that are `in_descriptor`.
_UNSEALED = data.StructLayout(
    {
        "word": WORD_BITS,
        **dict.fromkeys(["starts", "in_descriptor", "seals", "parity"], 1),
        **dict.fromkeys(["ends_segment", "ends_frame"], 1),
    }
)
_SEALED = data.StructLayout({"word": WORD_BITS, "last": 1, "ends_frame": 1})

_LENGTH_BASE = HEADER_BYTES + CRC_BYTES - 7  # a packet's length field is its size less 7

# The phases of a packet. Its header and its trailer have one for each word.
_WAIT, _COUNT, _HEADER = range(3)
_DATA = _HEADER + HEADER_BYTES // WORD
_TRAILER = _DATA + 1
_SEAL = _TRAILER + TRAILER.size // WORD


class PacketAssembler(wiring.Component):
    """Sends each segment's samples and then its mask, so the order never depends on timing.

    It takes a segment's opening before its first packet, and its closing before its first trailer.
    `frame_ends` is high for a clock after a frame's last word has left. `is_out_of_step` pulses if
    a queue gives what it should not. When it `aborts`, it ends its packet and forgets the segment.

    No checksum covers a segment's descriptor, which says where its lines belong. So if that has
    lost its parity, `spoils_packet` pulses, and the packet gets a wrong CRC.
    """

    def __init__(self, queues: list[UnitQueue], closing: data.StructLayout) -> None:
        self.queues = queues  # in the order of `Kind`
        super().__init__(
            {
                "openings": In(Stream(OPENING)),
                "closings": In(Stream(closing)),
                "o": Out(Stream(PacketBeat(WORD))),
                "segments": Out(32),
                "packets": Out(32),
                "aborts": In(1),
                **dict.fromkeys(
                    ["frame_ends", "is_busy", "is_out_of_step", "spoils_packet"], Out(1)
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.unsealed = unsealed = SkidBuffer(_UNSEALED.size)
        m.submodules.sealed = sealed = SkidBuffer(_SEALED.size)
        self._assemble(m, unsealed, check=self._seal(m, unsealed, sealed))
        out = _SEALED(sealed.o.payload)
        m.d.comb += [
            self.o.payload.data.eq(out.word),
            self.o.payload.keep.eq(-1),
            self.o.payload.last.eq(out.last),
            self.o.valid.eq(sealed.o.valid),
            sealed.o.ready.eq(self.o.ready),
            self.is_busy.eq(~self.openings.ready | unsealed.o.valid | sealed.o.valid),
        ]
        m.d.sync += self.frame_ends.eq(self.o.valid & self.o.ready & out.ends_frame)
        return m

    def _assemble(self, m: Module, unsealed: SkidBuffer, check: Signal) -> None:
        samples, mask = self.queues
        opening = Signal(OPENING)
        closing = Signal.like(self.closings.payload)
        is_mask = Signal()
        is_first = Signal(init=1)
        piece = Signal(PIECE)
        words_left = Signal.like(piece.words)
        unit_words = Signal(30)
        is_last_word = Signal()
        descriptor_words_left = Signal(range(DESCRIPTOR_BYTES // WORD + 1))
        length = Signal(16)
        unit_bytes = Signal(32)
        frame_mark = Signal(32)
        marks = Signal()
        counts = [Signal(range(COUNTS), name=f"count_{kind}") for kind in ("samples", "mask")]
        is_first_segment = Signal()
        is_open = Signal()
        is_closed = Signal()
        m.d.sync += [
            length.eq(
                WORD * piece.words + Mux(piece.is_last, _LENGTH_BASE + TRAILER.size, _LENGTH_BASE)
            ),
            unit_bytes.eq(WORD * unit_words - piece.fill),
            is_first_segment.eq(opening.segment == 0),
        ]
        m.d.comb += [self.openings.ready.eq(~is_open), self.closings.ready.eq(is_open & ~is_closed)]
        with m.If(self.openings.ready):
            m.d.sync += [opening.eq(self.openings.payload), is_open.eq(self.openings.valid)]
        with m.If(self.closings.ready):
            m.d.sync += [closing.eq(self.closings.payload), is_closed.eq(self.closings.valid)]
        with m.If(marks):
            m.d.sync += frame_mark.eq(check)
        header = _as_sent(
            C(0b00001, 5),  # version 0, telemetry, with a secondary header
            Mux(is_mask, opening.mask_apid, opening.sample_apid),
            piece.is_last,
            is_first,
            Mux(is_mask, counts[Kind.MASK], counts[Kind.SAMPLES]),
            length,
            C(FORMAT_VERSION, 4),
            Mux(is_mask, C(Kind.MASK, 4), C(Kind.SAMPLES, 4)),
            opening.acquisition,
            opening.segment,
        )
        trailer = _as_sent(
            unit_bytes,
            closing.good_lines | C(0, 8),
            closing.coded_lines | C(0, 8),
            Cat(closing.ends_grid, closing.is_upset) | C(0, 16),
            closing.cloudy_pixels | C(0, 32),
            closing.checksum,
            Mux(is_first_segment, 0, frame_mark),
            check,
        )
        out, has_room = _UNSEALED(unsealed.i.payload), unsealed.i.ready

        phase = Signal(range(_SEAL + 1))
        word, mark = (
            Mux(is_mask, mask.words.payload[name], samples.words.payload[name])
            for name in ("word", "mark")
        )
        has_descriptor = is_first & ~is_mask
        is_other_segment = Signal()
        ends_otherwise = Signal()
        m.d.sync += [is_other_segment.eq(0), ends_otherwise.eq(0)]
        with m.Switch(phase):
            with m.Case(_WAIT):
                for kind, queue in enumerate(self.queues):
                    with m.If(is_open & (is_mask == kind) & queue.pieces.valid):
                        m.d.comb += queue.pieces.ready.eq(1)
                        m.d.sync += [piece.eq(queue.pieces.payload), phase.eq(_COUNT)]
            with m.Case(_COUNT), m.If(is_closed | ~piece.is_last):
                m.d.sync += [words_left.eq(piece.words), unit_words.eq(unit_words + piece.words)]
                m.d.sync += [is_last_word.eq(piece.words == 1), phase.eq(_HEADER)]
                m.d.sync += is_other_segment.eq(piece.is_odd != opening.is_odd)
                m.d.sync += descriptor_words_left.eq(
                    Mux(has_descriptor, DESCRIPTOR_BYTES // WORD, 0)
                )
            for first, words in (_HEADER, header), (_TRAILER, trailer):
                for number in range(len(words) // WORD_BITS):
                    with m.Case(first + number):
                        m.d.comb += out.word.eq(words.word_select(number, WORD_BITS))
                        m.d.comb += unsealed.i.valid.eq(1)
                        with m.If(has_room):
                            m.d.sync += phase.eq(first + number + 1)
            with m.Case(_DATA):
                m.d.comb += [
                    out.word.eq(word),
                    out.in_descriptor.eq(descriptor_words_left != 0),
                    unsealed.i.valid.eq(Mux(is_mask, mask.words.valid, samples.words.valid)),
                    samples.words.ready.eq(has_room & ~is_mask),
                    mask.words.ready.eq(has_room & is_mask),
                ]
                with m.If(has_room & unsealed.i.valid):
                    m.d.sync += [words_left.eq(words_left - 1), is_last_word.eq(words_left == 2)]
                    m.d.sync += descriptor_words_left.eq(descriptor_words_left - out.in_descriptor)
                    with m.If(is_last_word):
                        m.d.sync += phase.eq(Mux(piece.is_last, _TRAILER, _SEAL))
                        m.d.sync += ends_otherwise.eq(mark != piece.ending)
            with m.Default():
                m.d.comb += [out.seals.eq(1), unsealed.i.valid.eq(1)]
                with m.If(has_room):
                    for kind, count in enumerate(counts):
                        m.d.sync += count.eq(count + (is_mask == kind))
                    m.d.sync += [is_first.eq(piece.is_last), phase.eq(_WAIT)]
                    with m.If(piece.is_last):
                        m.d.sync += [is_mask.eq(~is_mask), unit_words.eq(0)]
                    with m.If(out.ends_segment):
                        m.d.sync += [is_open.eq(0), is_closed.eq(0)]
        with m.If(self.aborts):  # as if the mask's last word had gone
            m.d.sync += [phase.eq(_SEAL), is_mask.eq(1), piece.is_last.eq(1)]
        m.d.comb += [
            out.starts.eq(phase == _HEADER),
            out.parity.eq(has_descriptor & piece.descriptor_parity),
            out.ends_segment.eq(is_mask & piece.is_last),
            out.ends_frame.eq(closing.ends_frame),
            self.is_out_of_step.eq(
                is_other_segment | ends_otherwise | samples.is_out_of_step | mask.is_out_of_step
            ),
        ]
        # Once the mask's first words are on their way, the samples' last CRC is in the sum.
        m.d.sync += marks.eq((phase == _DATA) & is_mask & is_first & is_first_segment)

    def _seal(self, m: Module, unsealed: SkidBuffer, sealed: SkidBuffer) -> Signal:
        """Returns the sum of the segment's CRCs so far. A trailer comes long after it settles."""
        m.submodules.crc = crc = CRC32_ISO_HDLC(WORD_BITS).create()
        given = _UNSEALED(unsealed.o.payload)
        out = _SEALED(sealed.i.payload)
        check = Signal(32)
        parity = Signal()
        moves, is_damaged = unsealed.o.valid & sealed.i.ready, parity != given.parity
        with m.If(moves & (given.in_descriptor | given.seals)):
            m.d.sync += parity.eq(~given.seals & (parity ^ given.word.xor()))
        m.d.sync += self.spoils_packet.eq(moves & given.seals & is_damaged)
        m.d.comb += [
            crc.data.eq(given.word),
            crc.start.eq(unsealed.o.valid & given.starts),
            crc.valid.eq(moves),
            out.word.eq(Mux(given.seals, _as_sent(crc.crc) ^ is_damaged, given.word)),
            out.last.eq(given.seals),
            out.ends_frame.eq(given.seals & given.ends_segment & given.ends_frame),
            sealed.i.valid.eq(unsealed.o.valid),
            unsealed.o.ready.eq(sealed.i.ready),
        ]
        with m.If(moves & given.seals):
            m.d.sync += [
                check.eq(Mux(given.ends_segment, 0, check + crc.crc)),
                self.packets.eq(self.packets + 1),
                self.segments.eq(self.segments + given.ends_segment),
            ]
        return check


def _as_sent(*fields: Value) -> Value:
    """Fields in the order sent, each most significant bit first, with the first byte lowest."""
    bits = Cat(reversed(fields))
    return Cat(bits.word_select(byte, 8) for byte in reversed(range(len(bits) // 8)))
