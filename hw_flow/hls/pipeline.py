"""The Amaranth emitter: a scheduled graph as a stream block."""

import functools
import operator
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import amaranth
from amaranth import Cat, Const, Module, Mux, ResetSignal, Shape, Signal

from hw_flow.hls.broadcasts import BROADCAST_STAGES, broadcasts, lie_apart, spread
from hw_flow.hls.costs import table_columns
from hw_flow.hls.graph import Carried, Int, Value, interval_of
from hw_flow.hls.intervals import Interval
from hw_flow.hls.labels import labels_of
from hw_flow.hls.scheduling import Schedule
from hw_flow.hls.storage import Storage, beats_on_their_way, plan_queue, plan_storage
from hw_flow.streams import Block, PacketBeat, Ram, Rom, Stream
from hw_flow.streams.redundancy import PRESERVED, majority, reset_only_by

_CIRCUITS: dict[str, Callable[..., amaranth.Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "lt": operator.lt,
    "select": Mux,
    "parity": lambda value, mask: (value & mask).xor(),
    "majority": majority,
    "shl": lambda value, bits: value.shift_left(bits.value),
    "shr": lambda value, bits: value.shift_right(bits.value),
    "join": lambda high, low, bits: high.shift_left(bits.value) | low,
    # Assigning to the node's own width is all that these two do.
    "wrap": lambda value, bits: value,
    "within": lambda value, low, high: value,
}


class Pipeline(Block):
    """Starts a step every `interval` clocks. Controls are read when a beat is taken.

    The pipeline never stalls, so no enable has to reach all of its flip-flops. A gap in the input
    travels through as a bubble, and state moves only when a valid step passes it. Back-pressure
    ends at a queue behind the last stage: a step starts only if the queue has room for its beat.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        graph = schedule.graph
        beat, *controls = graph.ports
        bits = graph.output_bits
        super().__init__(
            beat.interval.width,
            PacketBeat(bits["keep"]) if graph.gives_packets else bits["data"],
            **{control.name: control.interval.width for control in controls},
        )
        self.probes = {
            name: Stream(interval_of(value).width, always_ready=True).create(path=(name,))
            for name, (value, _) in graph.probes.items()
        }

    def elaborate(self, platform: object) -> Module:
        m = Module()
        datapath = Datapath(m, self.schedule)
        self._start_steps(m, datapath, self._queue_results(m, datapath))
        graph = self.schedule.graph
        for name, (value, when) in graph.probes.items():
            together = graph.wired_probes if name in graph.wired_probes else [name]
            stage = max(
                datapath.stage_of(each) for other in together for each in graph.probes[other]
            )
            m.d.comb += [
                self.probes[name].payload.eq(datapath.at(value, stage)),
                self.probes[name].valid.eq(datapath.valid[stage] & datapath.at(when, stage)),
            ]
        return m

    def _start_steps(self, m: Module, datapath: "Datapath", has_room: amaranth.Value) -> None:
        graph = self.schedule.graph
        flags = {name: datapath.at(flag.read, 0) for name, flag in graph.pacing.items()}
        may_start, holds_beat = Signal(name="may_start"), Signal(name="holds_beat")
        too_soon = Cat(datapath.valid[: self.schedule.interval - 1]).any()
        m.d.sync += may_start.eq(has_room & ~too_soon)
        m.d.comb += [
            datapath.valid[0].eq(may_start & (holds_beat | flags.get("coasting", 0))),
            self.i.ready.eq(~holds_beat | (may_start & ~Cat(flags.values()).any())),
        ]
        with m.If(self.i.ready):
            m.d.sync += holds_beat.eq(self.i.valid)
            for port, name in zip(graph.ports[1:], self.controls, strict=True):
                m.d.sync += datapath.at(port, 0).eq(getattr(self, name))
        datapath.take_beat(self.i.payload, self.i.ready)

    def _queue_results(self, m: Module, datapath: "Datapath") -> amaranth.Value:
        """Returns whether there is room for all that could still arrive."""
        graph, last = self.schedule.graph, self.schedule.stages - 1
        outputs = {name: datapath.at(value, last) for name, value in graph.outputs.items()}
        fields = {
            name: Signal(bits, name=f"out_{name}") for name, bits in graph.output_bits.items()
        }
        m.d.comb += [field.eq(outputs[name]) for name, field in fields.items()]
        result, arrives = Cat(fields.values()), datapath.valid[last] & outputs["valid"]

        words, block = plan_queue(self.schedule)
        produced = Signal(range(words))
        consumed = Signal(range(words))
        level = Signal(range(words))
        is_fetched = Signal()
        moves = self.o.ready | ~self.o.valid
        m.submodules.queue = ram = Ram(words, len(result), block=block, single_row=True)
        _write(m, ram, produced, result, arrives)
        fetched = _read(m, ram, consumed, moves)
        oldest = Signal(len(result), reset_less=True)
        m.d.comb += self.o.payload.eq(oldest)
        m.d.sync += level.eq(produced - consumed)
        with m.If(arrives):
            m.d.sync += produced.eq(produced + 1)
        with m.If(moves):
            m.d.sync += [oldest.eq(fetched), self.o.valid.eq(is_fetched)]
            m.d.sync += is_fetched.eq(produced != consumed)
            with m.If(produced != consumed):
                m.d.sync += consumed.eq(consumed + 1)
        return level < words - beats_on_their_way(self.schedule) - 1


def _write(
    m: Module, ram: Ram, address: amaranth.Value, word: amaranth.Value, enable: amaranth.Value
) -> None:
    m.d.comb += [ram.write.addr.eq(address), ram.write.data.eq(word), ram.write.en.eq(enable)]


def _read(
    m: Module, memory: Ram | Rom, address: amaranth.Value, enable: amaranth.Value
) -> amaranth.Value:
    m.d.comb += [memory.read.addr.eq(address), memory.read.en.eq(enable)]
    return memory.read.data


class _Gate(NamedTuple):
    """`moves` says that a stage holds a step which moves some state. `module` drives it."""

    moves: Signal
    module: Module


class Datapath:
    """The operations and the state of a schedule. `valid[n]` says that stage n holds a step.

    Each lane is a submodule, and so is each class of the kernel's parts. Where there are many
    lanes, each has flip-flops of its own for what all of them use, the reset included.
    """

    def __init__(self, m: Module, schedule: Schedule) -> None:
        self.m, self.schedule = m, schedule
        self.valid = [Signal(name=f"valid_s{stage}") for stage in range(schedule.stages)]
        m.d.sync += Cat(self.valid[1:]).eq(Cat(self.valid))
        self._lanes_lie_apart = lie_apart(schedule.graph.input_lanes)
        uses = [schedule.stage_of[user] for _, user in spread(schedule.graph)]
        self._holds_beat_late = min(uses, default=0) >= BROADCAST_STAGES
        self._entries: dict[tuple[Value, int | None], int] = {}  # the first stage that a lane uses
        for value, user in broadcasts(schedule.graph):
            stage = schedule.stage_of[user]
            self._entries[value, user.lane] = min(
                stage, self._entries.get((value, user.lane), stage)
            )
        self._lane_copy = functools.cache(self._new_lane_copy)
        self._submodule = functools.cache(self._new_submodule)
        self._control = functools.cache(self._new_control)
        self._gates: dict[tuple[int, int, int | None], _Gate] = {}
        self._addresses: dict[tuple[int, int, int | None], Signal] = {}  # states share counters
        self._labels, terms = labels_of(schedule.graph), _terms(schedule)
        self._copies = {
            node: [
                _signal(node.interval, "" if node in terms else f"{label}_s{self.stage_of(node)}")
            ]
            for node, label in self._labels.items()
        }
        for node in schedule.graph.nodes:
            if node.operands:
                stage = schedule.stage_of[node]
                self._module_of(node).d.comb += self.at(node, stage).eq(self._circuit(node, stage))
        for state in schedule.graph.states:
            if state.words:
                self._address_memory(state)
            else:
                self._store(state, plan_storage(state, schedule))

    def take_beat(self, payload: amaranth.Value, enable: amaranth.Value) -> None:
        """Hold the input beat. Lanes that lie apart do that once the enable has reached them."""
        m, graph, beat = self.m, self.schedule.graph, self.schedule.graph.ports[0]
        if not self._holds_beat_late:
            with m.If(enable):
                m.d.sync += self.at(beat, 0).eq(payload)
            return
        m.d.sync += self.at(beat, 0).eq(payload)
        took = Signal(reset_less=True)
        m.d.sync += took.eq(enable)
        arriving, held = self.at(beat, BROADCAST_STAGES - 1), self.at(beat, BROADCAST_STAGES)
        bits = len(held) // graph.input_lanes
        for lane in range(graph.input_lanes):
            own = Signal(name=f"took_lane{lane}", reset_less=True, attrs=PRESERVED)
            m.d.sync += own.eq(took)
            with m.If(own):
                m.d.sync += held.word_select(lane, bits).eq(arriving.word_select(lane, bits))

    def _circuit(self, node: Value, stage: int) -> amaranth.Value:
        if node.op != "pick":
            return _CIRCUITS[node.op](*(self.at(each, stage, node.lane) for each in node.operands))
        # Bit by bit, because synthesis would move some tables of whole words into block RAM.
        index, options = self.at(node.operands[0], stage, node.lane), len(node.operands) - 1
        return Cat(Const(column, options).bit_select(index, 1) for column in table_columns(node))

    def stage_of(self, value: Int) -> int:
        return self.schedule.stage_of[value] if isinstance(value, Value) else 0

    def at(self, value: Int, stage: int, lane: int | None = None) -> amaranth.Value:
        """The value in `stage`, through as many registers as lie between."""
        if not isinstance(value, Value):
            return Const(int(value))
        copies, first = self._copies[value], self.schedule.stage_of[value]
        if first < self._entries.get((value, lane), first) <= stage:
            return self._lane_copy(value, stage, lane)
        for later in range(first + len(copies), stage + 1):
            copies.append(_signal(value.interval, f"{self._labels[value]}_s{later}"))
            is_beat = self._holds_beat_late and value is self.schedule.graph.ports[0]
            if not (is_beat and later == BROADCAST_STAGES):  # `take_beat` drives that one
                self._module_of(value).d.sync += copies[-1].eq(copies[-2])
        return copies[stage - first]

    def _module_of(self, item: Value | Carried) -> Module:
        part = (item.read if isinstance(item, Carried) else item).section.partition(".")[0]
        has_lanes = self.schedule.graph.input_lanes > 1
        return self._submodule(item.lane if has_lanes else None, part)

    def _new_submodule(self, lane: int | None, part: str) -> Module:
        if lane is None and not part:
            return self.m
        parent = self._submodule(lane, "") if part else self.m
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", part).lower() or f"lane{lane}"
        parent.submodules[name] = module = Module()
        module.made_from = self.schedule.graph.parts.get(part)
        return module

    def _new_control(self, lane: int | None) -> Module:
        """For a lane's gates and addresses. Its reset comes as late as a broadcast does."""
        if lane is None:
            return self.m
        parent, module = self._submodule(lane, ""), Module()
        reset = Signal(name=f"reset_lane{lane}", reset_less=True, attrs=PRESERVED)
        parent.d.sync += reset.eq(self._late_reset)
        parent.submodules.control = reset_only_by(parent, reset, "lane")(module)
        return module

    @functools.cached_property
    def _late_reset(self) -> Signal:
        late_reset = Signal(reset_less=True)
        self.m.d.sync += late_reset.eq(ResetSignal())
        return late_reset

    def _new_lane_copy(self, value: Value, stage: int, lane: int) -> Signal:
        name = f"{self._labels[value]}_lane{lane}_s{stage}"
        copy = Signal(_shape(value.interval), name=name, reset_less=True, attrs=PRESERVED)
        self._submodule(lane, "").d.sync += copy.eq(self.at(value, stage - 1, lane))
        return copy

    def _gate_of(self, state: Carried, stage: int) -> _Gate:
        return self._gate(state.enable, stage, state.lane if state.reset is None else None)

    def _gate(self, enable: Int, stage: int, lane: int | None) -> _Gate:
        first, is_run_time = self.stage_of(enable), isinstance(enable, Value)
        if stage < first + BROADCAST_STAGES or not self._lanes_lie_apart:
            lane = None
        if lane is None and not is_run_time and enable:
            return _Gate(self.valid[stage], self.m)
        key = enable.index if isinstance(enable, Value) else -1 - enable, stage, lane
        if key not in self._gates:
            m = self._control(lane)
            name = f"{self._labels[enable]}_valid" if isinstance(enable, Value) else "valid"
            if lane is None:
                moves = Signal(name=f"{name}_s{stage}")
            else:
                moves = Signal(name=f"{name}_lane{lane}_s{stage}", attrs=PRESERVED)
            if stage == first:
                m.d.comb += moves.eq(self.valid[stage] & self.at(enable, stage))
            else:
                m.d.sync += moves.eq(self._gate(enable, stage - 1, lane).moves)
            self._gates[key] = _Gate(moves, m)
        return self._gates[key]

    def _address_memory(self, state: Carried) -> None:
        stage, bits = self.schedule.stage_of[state], state.read.interval.width
        at = functools.partial(self.at, stage=stage, lane=state.lane)
        m, moves = self._module_of(state), self._gate_of(state, stage).moves
        memory: Ram | Rom
        if state.contents:
            memory = Rom(state.contents, bits, block=True, single_row=True)
        else:
            memory = Ram(state.words, bits, block=True, single_row=True)
            _write(m, memory, at(state.write_address), at(state.written), moves)
        m.submodules[state.name] = memory
        m.d.comb += self._copies[state.read][0].eq(_read(m, memory, at(state.read_address), moves))

    def _store(self, state: Carried, plan: Storage) -> None:
        stage = self.schedule.stage_of[state]
        value, gate = self.at(state.written, stage, state.lane), self._gate_of(state, stage)
        for index in range(plan.memories):
            value = self._through_block_ram(state, plan, value, gate, f"{state.name}_ram{index}")
        for index in range(plan.flip_flop_steps):
            value = self._through_flip_flops(state, value, gate, f"{state.name}_step{index}")
        if plan.ring_steps:
            value = self._through_ring(state, plan, value, gate)
        self._module_of(state).d.comb += self._copies[state.read][0].eq(value)

    def _through_flip_flops(
        self, state: Carried, value: amaranth.Value, gate: _Gate, name: str
    ) -> Signal:
        m, held = self._module_of(state), _signal(state.read.interval, name, state.reset)
        with m.If(gate.moves):
            m.d.sync += held.eq(value)
        return held

    def _through_block_ram(
        self, state: Carried, plan: Storage, value: amaranth.Value, gate: _Gate, name: str
    ) -> Signal:
        m, words, bits = self._module_of(state), plan.memory_words, state.read.interval.width
        m.submodules[name] = ram = Ram(words, bits, block=True, single_row=True)
        _write(m, ram, self._last_address(gate, words), value, gate.moves)
        fetched = _read(m, ram, self._address(gate, words, 0), gate.moves)
        return self._through_flip_flops(state, fetched, gate, f"{name}_out")

    def _through_ring(
        self, state: Carried, plan: Storage, value: amaranth.Value, writes: _Gate
    ) -> Signal:
        m, reads = self._module_of(state), self._gate_of(state, self.schedule.stage_of[state.read])
        ram = Ram(plan.ring_words, state.read.interval.width, block=False, read_domain="comb")
        m.submodules[f"{state.name}_ring"] = ram
        ahead = self._address(writes, plan.ring_words, plan.ring_steps % plan.ring_words)
        _write(m, ram, ahead, value, writes.moves)
        m.d.comb += ram.read.addr.eq(self._address(reads, plan.ring_words, 0))
        return ram.read.data

    def _last_address(self, gate: _Gate, words: int) -> Signal:
        """The word that the step before has read, which can be written without a collision."""
        moves, m = gate
        if (key := (moves.duid, words, None)) not in self._addresses:
            current = self._address(gate, words, 0)
            address = Signal(range(words), init=words - 1, name=f"last_address_by_{moves.name}")
            with m.If(moves):
                m.d.sync += address.eq(current)
            self._addresses[key] = address
        return self._addresses[key]

    def _address(self, gate: _Gate, words: int, first: int) -> Signal:
        """Counts the steps that pass the gate, from `first`, modulo `words`."""
        moves, m = gate
        if (key := (moves.duid, words, first)) not in self._addresses:
            address = Signal(range(words), init=first, name=f"address_by_{moves.name}")
            following = address + 1
            if words.bit_count() > 1:
                following = Mux(address == words - 1, 0, following)
            with m.If(moves):
                m.d.sync += address.eq(following)
            self._addresses[key] = address
        return self._addresses[key]


def _terms(schedule: Schedule) -> set[Value]:
    """The nodes that need no name, since each is only a term in its one user's expression."""
    nodes, stage_of = schedule.graph.nodes, schedule.stage_of

    def place(node: Value) -> tuple[int, str, int | None]:
        return stage_of[node], node.section, node.lane

    uses = Counter(source for node in nodes for source in node.sources)
    return {
        source
        for node in nodes
        for source in node.sources
        if source.operands and not source.name and uses[source] == 1
        if place(source) == place(node)
    }


def _shape(interval: Interval) -> Shape:
    return Shape(interval.width, interval.signed)


def _signal(interval: Interval, name: str, reset: int | None = None) -> Signal:
    return Signal(_shape(interval), name=name, init=reset or 0, reset_less=reset is None)
