"""What the users of the external memory and its AXI4 master agree on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.streams import Stream

ADDRESS_BITS = 32
PAGE_BITS = 12  # no burst may cross a page of 4 kB
BURST_WORDS = 16  # the most that AXI3 takes, as on a Zynq-7000
OPEN_BURSTS = 15  # of one client, in each direction

_PAUSE = 2  # clocks between two bursts that are written
_OWN_LATENCY = 24  # clocks that a burst spends in the queues round the bus


@dataclass(frozen=True)
class MemoryBus:
    """The memory is cut into places of one whole burst. So no burst can cross a page."""

    data_bits: int = 64

    @property
    def word_bytes(self) -> int:
        return self.data_bits // 8

    @property
    def burst_bytes(self) -> int:
        return BURST_WORDS * self.word_bytes

    @property
    def burst_bits(self) -> int:
        """Of an address within a place."""
        return self.burst_bytes.bit_length() - 1

    @property
    def place_bits(self) -> int:
        return ADDRESS_BITS - self.burst_bits

    @property
    def request(self) -> data.StructLayout:
        return data.StructLayout({"place": self.place_bits, "last_word": range(BURST_WORDS)})

    @property
    def writing(self) -> wiring.Signature:
        """A client's port. It asks only once it has the words, and takes each response at once."""
        return wiring.Signature(
            {
                "requests": Out(Stream(self.request)),
                "words": Out(Stream(self.data_bits)),
                **dict.fromkeys(["answered", "failed"], In(1)),
            }
        )

    @property
    def reading(self) -> wiring.Signature:
        """A client's port. It asks only once it has room for the words."""
        return wiring.Signature(
            {
                "requests": Out(Stream(self.request)),
                "word": In(self.data_bits),
                **dict.fromkeys(["answered", "failed"], In(1)),
            }
        )

    @property
    def port(self) -> wiring.Signature:
        return wiring.Signature({"write": Out(self.writing), "read": Out(self.reading)})


@dataclass(frozen=True)
class Packing:
    """A word holds as many whole samples as fit, the first lowest."""

    bits: int
    bus: MemoryBus

    @property
    def lanes(self) -> int:
        return self.bus.data_bits // self.bits

    @property
    def burst_samples(self) -> int:
        return BURST_WORDS * self.lanes

    @property
    def extent(self) -> data.StructLayout:
        """Where a burst's last sample lies."""
        return data.StructLayout({"word": range(BURST_WORDS), "lane": range(self.lanes)})

    def extent_of(self, samples: int) -> data.Const:
        word, lane = divmod(samples - 1, self.lanes)
        return self.extent.const({"word": word, "lane": lane})


class Load(NamedTuple):
    """What a client writes for each line. It reads as much."""

    samples: int
    words: float
    bursts: float
    skips: int = 0  # orders without a burst, which wait their turn among the open ones


class Client(Protocol):
    bus: MemoryBus
    memory: wiring.PureInterface
    places: int  # how many it needs
    load: Load


@dataclass(frozen=True)
class Traffic:
    """The bandwidth model of some clients that share one bus."""

    bus: MemoryBus
    loads: Sequence[Load]

    @property
    def bytes_per_line(self) -> int:
        """Written and read."""
        return math.ceil(2 * self.bus.word_bytes * sum(load.words for load in self.loads))

    def clocks_per_line(
        self, clock_mhz: float, megabytes_per_second: float, latency_clocks: int
    ) -> float:
        """The longest of what the memory, the bus, and each client's wait for answers take."""
        in_memory = self.bytes_per_line * clock_mhz / megabytes_per_second
        on_bus = sum(load.words + _PAUSE * load.bursts for load in self.loads)
        round_trip = latency_clocks + _OWN_LATENCY
        waits = [
            ((load.bursts + load.skips) * round_trip + load.words + load.samples) / OPEN_BURSTS
            for load in self.loads
        ]
        return max(in_memory, on_bus, *waits)
