# amaranth: UnusedElaboratable=no
"""The kernels that make a segment's units, and what lies between them."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.downlink.index_kernel import sample_beat
from hw_flow.gateware.downlink.parts import Parts
from hw_flow.gateware.downlink.units import UNIT_WORD, Trimmer, WordSplitter
from hw_flow.gateware.protection.checksum import SampleChecksum
from hw_flow.streams import Fifo, Stream


class SegmentCoding(wiring.Component):
    """Makes the two units of one segment after each reset, and is then `drained`.

    A segment that is discarded whole sends no image. So the image waits until the segment either
    `keeps` a pixel or, having ended without one, `drops` it.

    `checksum` is taken from the samples as they enter, and corrected by the kernel's deviations.
    So it is wrong if a sample is damaged in between. `is_upset` rises on other signs of damage.
    """

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.indices, self.codes, self.mask = (
            core.block() for core in (parts.indices, parts.codes, parts.mask)
        )
        self.controls = self.indices.controls
        meters = {"sample_bits": self.codes, "mask_bits": self.mask}
        super().__init__(
            {
                "samples": In(Stream(len(self.indices.i.payload))),
                "pixels": In(Stream(len(self.mask.i.payload))),
                **{name: In(len(getattr(self.indices, name))) for name in self.controls},
                **dict.fromkeys(["keeps", "drops"], In(1)),
                **dict.fromkeys(["sample_words", "mask_words"], Out(Stream(UNIT_WORD.size))),
                **{
                    name: Out(Stream(len(kernel.probes["line_bits"].payload), always_ready=True))
                    for name, kernel in meters.items()
                },
                "checksum": Out(32),
                **dict.fromkeys(["drained", "is_upset", "descriptor_parity"], Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.indices, m.submodules.codes = indices, codes = self.indices, self.codes
        m.submodules.mask = mask = self.mask
        m.submodules.sample_words = sample_words = WordSplitter(len(codes.o.payload.keep))
        m.submodules.mask_words = mask_words = WordSplitter(len(mask.o.payload.keep))
        coded = self._backlogged(m, sample_words.o)
        for source, sink in [
            (wiring.flipped(self.samples), indices.i),
            (wiring.flipped(self.pixels), mask.i),
            (codes.o, sample_words.i),
            (mask.o, mask_words.i),
            (codes.probes["line_bits"], wiring.flipped(self.sample_bits)),
            (mask.probes["line_bits"], wiring.flipped(self.mask_bits)),
        ]:
            wiring.connect(m, source, sink)

        m.d.comb += [
            *(getattr(indices, name).eq(getattr(self, name)) for name in self.controls),
            codes.discard_cloud.eq(self.discard_cloud),
            codes.i.payload.eq(indices.o.payload.data),
            codes.i.valid.eq(indices.o.valid),
            indices.o.ready.eq(codes.i.ready),
        ]
        have_left = Signal(2)
        units = (self._trimmed(m, coded), self.sample_words), (mask_words.o, self.mask_words)
        for has_left, (words, out) in zip(have_left, units, strict=True):
            m.d.comb += [
                out.payload.eq(words.payload),
                out.valid.eq(words.valid & ~has_left),
                words.ready.eq(out.ready),
            ]
            with m.If(out.valid & out.ready & UNIT_WORD(out.payload).is_last):
                m.d.sync += has_left.eq(1)
        self._check(m, have_left.all())
        return m

    def _check(self, m: Module, units_have_left: Value) -> None:
        image, indices = self.parts.image, self.indices
        entering = sample_beat(image.dynamic_range)(self.samples.payload)
        leaving = self.parts.index_kernel.output(self.codes.i.payload)
        enters, leaves = self.samples.valid & self.samples.ready, indices.o.valid & indices.o.ready
        m.submodules.samples_sum = samples = SampleChecksum(image.dynamic_range, image.nz)
        m.submodules.deviations_sum = deviations = SampleChecksum(
            image.dynamic_range, image.nz, is_linear=True
        )
        wiring.connect(m, indices.probes["deviation"], deviations.i)
        m.d.comb += [
            samples.i.payload.eq(entering.sample),
            samples.i.valid.eq(enters),
            self.checksum.eq(samples.value ^ deviations.value),
        ]
        with m.If((parity := indices.probes["descriptor_parity"]).valid):
            m.d.sync += self.descriptor_parity.eq(parity.payload)
        coded = self.codes.o
        # As many cloudy samples must leave the kernel as entered it.
        toggles = Signal(2)
        is_uneven = Signal()
        has_closed = Signal()
        m.d.sync += [
            toggles.eq(Cat(enters & entering.cloudy, leaves & leaving.is_sample & leaving.cloudy)),
            is_uneven.eq(is_uneven ^ toggles.xor()),
            has_closed.eq(has_closed | (coded.valid & coded.ready & coded.payload.last)),
            self.is_upset.eq(
                self.is_upset | (leaves & leaving.is_upset) | (has_closed & is_uneven)
            ),
            self.drained.eq(units_have_left & has_closed),
        ]

    def _backlogged(self, m: Module, words: stream.Interface) -> stream.Interface:
        if not self.parts.backlog_words:
            return words
        m.submodules.backlog = backlog = Fifo(UNIT_WORD.size, self.parts.backlog_words)
        wiring.connect(m, words, backlog.i)
        return backlog.o

    def _trimmed(self, m: Module, words: stream.Interface) -> stream.Interface:
        if not self.parts.opening_words:
            return words
        m.submodules.trimmer = trimmer = Trimmer(self.parts.opening_words)
        wiring.connect(m, words, trimmer.i)
        m.d.comb += [trimmer.keeps.eq(self.keeps), trimmer.drops.eq(self.drops)]
        return trimmer.o
