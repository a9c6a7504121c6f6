# amaranth: UnusedElaboratable=no
"""One AXI4 master for all that use the external memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from amaranth import Array, Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.errors import InputError
from hw_flow.gateware.front_end.bus import (
    ADDRESS_BITS,
    BURST_WORDS,
    OPEN_BURSTS,
    PAGE_BITS,
    Client,
    MemoryBus,
    Traffic,
)
from hw_flow.streams import CreditQueue, QueueShape
from hw_flow.streams.counters import Round
from hw_flow.streams.redundancy import COPIES, voted
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs

MEMORY_MODEL = Path(__file__).with_name("axi_memory.h")  # for the other end, in Verilator

_INCREMENTING = 0b01
_NORMAL_UNCACHED = 0b0011
_LENGTH_BITS = (BURST_WORDS - 1).bit_length()
_COUNT_BITS = 7  # of the bursts that are open in one direction


def axi_master_ports(bus: MemoryBus) -> dict[str, wiring.Member]:
    address = {
        "id": 1,
        "addr": ADDRESS_BITS,
        "len": 8,
        "size": 3,
        "burst": 2,
        "cache": 4,
        "prot": 3,
    }
    given = {f"{way}{name}": bits for way in ("aw", "ar") for name, bits in address.items()}
    given |= {"wdata": bus.data_bits, "wstrb": bus.word_bytes, "wlast": 1}
    given |= dict.fromkeys(["awvalid", "wvalid", "bready", "arvalid", "rready"], 1)
    taken = {"bid": 1, "bresp": 2, "rid": 1, "rdata": bus.data_bits, "rresp": 2, "rlast": 1}
    taken |= dict.fromkeys(["awready", "wready", "bvalid", "arready", "rvalid"], 1)
    return {
        **{f"m_axi_{name}": Out(bits) for name, bits in given.items()},
        **{f"m_axi_{name}": In(bits) for name, bits in taken.items()},
    }


class _Region(NamedTuple):
    """A client's `2**bits` places."""

    start: int
    bits: int


def _regions(places: Sequence[int]) -> list[_Region]:
    """The largest lies first, so that each starts at a multiple of its size."""
    ranks = [((count - 1).bit_length(), -index) for index, count in enumerate(places)]
    return [
        _Region(sum(1 << other[0] for other in ranks if other > rank), rank[0]) for rank in ranks
    ]


class AxiMaster(wiring.Component):
    """Serves its clients in turn. They lie one after another in `size` bytes from the page `base`.

    Every burst has the same ID, so answers come in order. They are never kept waiting, and so a
    stalled client holds up neither the others nor the bus. `error` pulses for each bad answer,
    and `is_waiting` says that the next move is the memory's. While it `lacks_word`, a write is open
    whose client has none to give, which only an upset can prolong.

    While the clients are reset, `abandon` must be high. The master then pads the open write and
    discards the answers that are owed, so the bus sees nothing amiss. For the same reason, the
    state that the protocol depends on is triplicated. So are the addresses, and each client has a
    power of two of places, so that no upset can send a burst outside those `size` bytes.
    """

    def __init__(self, clients: Sequence[Client]) -> None:
        self.clients, self.bus = clients, clients[0].bus
        self.traffic = Traffic(self.bus, [client.load for client in clients])
        self.regions = _regions([client.places for client in clients])
        self.size = sum(1 << region.bits for region in self.regions) * self.bus.burst_bytes
        if self.size > 1 << ADDRESS_BITS:
            raise InputError(
                f"the design needs {self.size / 2**30:.1f} GiB of external memory, but its "
                f"addresses reach {2**ADDRESS_BITS >> 30} GiB"
            )
        self.askers = QueueShape(max(len(clients) - 1, 1).bit_length(), 2 * OPEN_BURSTS)
        statuses = dict.fromkeys(["error", "is_waiting", "lacks_word"], Out(1))
        base = In(ADDRESS_BITS - PAGE_BITS)
        super().__init__({**axi_master_ports(self.bus), "base": base, "abandon": In(1), **statuses})

    @property
    def cost(self) -> Cost:
        bits, place_bits, ways = self.bus.data_bits, self.bus.place_bits, len(self.clients)
        voted_bits = 2 * _COUNT_BITS + 3 * _LENGTH_BITS + 2 * place_bits + 5
        return (
            2 * self.askers.cost
            + costs.logic(2 * voted_bits, 2 * voted_bits, COPIES * voted_bits + bits)
            + 2 * costs.adder(_COUNT_BITS)
            + costs.multiplexer(bits + 2 * place_bits, ways)
            + 2 * costs.adder(place_bits)
            + costs.logic(25, 20, bits + 20)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = delayed(m, self.m_axi_rdata, "read_word")
        m.d.comb += [client.memory.read.word.eq(word) for client in self.clients]
        writes = [client.memory.write for client in self.clients]
        reads = [client.memory.read for client in self.clients]
        m.submodules.writes = writing = _Direction(self, "aw", "b", writes)
        m.submodules.reads = reading = _Direction(self, "ar", "r", reads)
        is_draining = Signal()
        is_sending = self._send_words(m, writing, is_draining)
        is_owed = writing.is_open | reading.is_open
        m.d.sync += is_draining.eq(self.abandon | is_draining & is_owed)
        awaits_words = is_sending & ~self.m_axi_wvalid
        m.d.sync += self.is_waiting.eq(reading.is_open | writing.is_open & ~awaits_words)
        m.d.sync += self.lacks_word.eq(awaits_words)
        m.d.sync += self.error.eq(writing.fails | reading.fails)
        m.d.comb += [
            writing.may_ask.eq(~is_sending),
            reading.may_ask.eq(1),
            writing.answer_ends.eq(1),
            reading.answer_ends.eq(self.m_axi_rlast),
            writing.is_draining.eq(is_draining),
            reading.is_draining.eq(is_draining),
        ]
        return m

    def _send_words(self, m: Module, writing: "_Direction", is_draining: Value) -> Value:
        """Counts out the words of one burst at a time. Returns whether some are left."""
        left, next_left = voted(m, "words_left", _LENGTH_BITS + 1)
        valid, next_valid = voted(m, "offers_word")
        last, next_last = voted(m, "offers_last_word")
        writer = Signal(range(len(self.clients)))
        word = Signal(self.bus.data_bits, reset_less=True)
        streams = [client.memory.write.words for client in self.clients]
        is_free = ~valid | self.m_axi_wready
        loads = (
            is_free & (left != 0) & (is_draining | Array(each.valid for each in streams)[writer])
        )
        for index, words in enumerate(streams):
            m.d.comb += words.ready.eq(is_free & (left != 0) & (writer == index) & ~is_draining)
        with m.If(is_free):
            m.d.sync += word.eq(Array(each.payload for each in streams)[writer])
            m.d.comb += [next_valid.eq(loads), next_last.eq(left == 1)]
        with m.If(writing.asks):
            m.d.sync += writer.eq(writing.turn)
            m.d.comb += next_left.eq(writing.last_word + 1)
        with m.Elif(loads):
            m.d.comb += next_left.eq(left - 1)
        m.d.comb += [self.m_axi_wdata.eq(word), self.m_axi_wstrb.eq(-1)]
        m.d.comb += [self.m_axi_wvalid.eq(valid), self.m_axi_wlast.eq(last)]
        return left != 0


class _Direction(wiring.Component):
    """Drives an address channel for the clients in turn, and hands each its answers."""

    def __init__(
        self,
        master: AxiMaster,
        asking: str,
        answering: str,
        ports: Sequence[wiring.PureInterface],
    ) -> None:
        self.bus, self.ports, self.askers = master.bus, ports, master.askers
        self.regions = master.regions
        self._origin = master.base.shift_left(PAGE_BITS - self.bus.burst_bits)
        self._request_pin = lambda name: getattr(master, f"m_axi_{asking}{name}")
        self._answer_pin = lambda name: getattr(master, f"m_axi_{answering}{name}")
        super().__init__(
            {
                **dict.fromkeys(["may_ask", "answer_ends", "is_draining"], In(1)),
                **dict.fromkeys(["asks", "is_open", "fails"], Out(1)),
                "turn": Out(range(len(ports))),
                "last_word": Out(_LENGTH_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        askers = CreditQueue(self.askers.bits, self.askers.depth)
        m.submodules.askers = ResetInserter(self.is_draining)(askers)
        self._ask(m, askers)
        self._answer(m, askers.o)
        count, next_count = voted(m, "open_bursts", _COUNT_BITS)
        closes = self._answer_pin("valid") & self.answer_ends
        m.d.comb += next_count.eq(count + Cat(self.asks ^ closes, closes & ~self.asks).as_signed())
        m.d.comb += self.is_open.eq(count != 0)
        return m

    def _ask(self, m: Module, askers: CreditQueue) -> None:
        pin, ports = self._request_pin, self.ports
        valid, next_valid = voted(m, "offers_request")
        length, next_length = voted(m, "length", _LENGTH_BITS)
        place, next_place = voted(m, "place", self.bus.place_bits)
        may_ask = self.may_ask & ~valid & askers.room & ~self.is_draining
        turn = Round(m, len(ports), may_ask, "turn").value
        requests = [port.requests.payload for port in ports]
        last_word = Array(request.last_word for request in requests)[turn]
        places = Array(
            region.start | request.place[: region.bits]
            for region, request in zip(self.regions, requests, strict=True)
        )
        for index, port in enumerate(ports):
            m.d.comb += port.requests.ready.eq(may_ask & (turn == index))
        with m.If(~valid):
            m.d.comb += [next_place.eq(self._origin + places[turn]), next_length.eq(last_word)]
        m.d.comb += [
            self.asks.eq(may_ask & Array(port.requests.valid for port in ports)[turn]),
            self.turn.eq(turn),
            self.last_word.eq(last_word),
            askers.claim.eq(self.asks),
            askers.write.eq(self.asks),
            askers.data.eq(turn),
            next_valid.eq(Mux(valid, ~pin("ready"), self.asks)),
            pin("valid").eq(valid),
            pin("addr").eq(place.shift_left(self.bus.burst_bits)),
            pin("len").eq(length),
            pin("size").eq(self.bus.word_bytes.bit_length() - 1),
            pin("burst").eq(_INCREMENTING),
            pin("cache").eq(_NORMAL_UNCACHED),
            Cat(pin("id"), pin("prot")).eq(0),
        ]

    def _answer(self, m: Module, askers: stream.Interface) -> None:
        pin = self._answer_pin
        comes = delayed(m, pin("valid"), "comes", reset=True) & ~self.is_draining
        failed = delayed(m, pin("resp")[1], "failed")  # SLVERR or DECERR
        m.d.sync += askers.ready.eq(pin("valid") & self.answer_ends)
        m.d.comb += [pin("ready").eq(1), self.fails.eq(comes & failed)]
        for index, port in enumerate(self.ports):
            m.d.comb += [
                port.answered.eq(comes & (askers.payload == index)),
                port.failed.eq(failed),
            ]
