# amaranth: UnusedElaboratable=no
"""All that lies before the downlink core, and how it gets over an upset."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.downlink.monitors import Watchdog
from hw_flow.gateware.front_end.axi_master import AxiMaster, axi_master_ports
from hw_flow.gateware.payload.blueprint import Blueprint
from hw_flow.gateware.payload.formats import LINES_BITS
from hw_flow.gateware.payload.frame_gate import FrameGate
from hw_flow.gateware.payload.intake import Intake
from hw_flow.gateware.payload.masking import make_masking
from hw_flow.gateware.payload.plumbing import chain, expose
from hw_flow.gateware.payload.ports import InputPorts, input_ports
from hw_flow.gateware.payload.register_block import RegisterBlock
from hw_flow.streams import Stream
from hw_flow.streams.redundancy import reset_only_by, voted
from hw_flow.targets import Cost, costs

_WAITING_BEATS = 2  # that the downlink core takes before it starts their frame


def outer_ports(blueprint: Blueprint) -> dict[str, wiring.Member]:
    memory = axi_master_ports(blueprint.bus) if blueprint.has_memory_port else {}
    return input_ports(blueprint) | memory


class FrontHalf(wiring.Component):
    """Takes a sensor's samples, and gives them with their mask in the downlink core's beats.

    ports -> gate -> intake -> masking -> o
                        +---------+-> AXI4 master, where either uses external memory

    The intake and the masking are reset before each frame, and on a fault. That is a line that
    fails its check, a damaged beat or height, or a hang. `spoils` pulses if wrong samples may have
    left, and `finds_upset` for every fault.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.ports = blueprint, InputPorts(blueprint)
        self.gate, self.masking = FrameGate(blueprint.carried), make_masking(blueprint)
        self.intake = Intake(blueprint, self.masking.lines_held)
        clients = [*self.intake.memory_clients, *self.masking.memory_clients]
        self.master = AxiMaster(clients) if clients else None
        super().__init__(
            {
                **outer_ports(blueprint),
                "o": Out(Stream(self.masking.o.payload.shape())),
                "height": Out(LINES_BITS),  # which the downlink core reads as a `frame_starts`
                **dict.fromkeys(["frame_starts", "beat_waits", "output_waits", "injects"], In(1)),
                **dict.fromkeys(["idle", "spoils", "finds_upset"], Out(1)),
            }
        )

    @property
    def costs(self) -> dict[str, Cost]:
        """Without the network's."""
        watchdog = costs.counter(2 * self.blueprint.longest_silence) + costs.logic(35, 28, 15)
        return {
            "sensor adapter": self.ports.sensor.cost,
            "frame gate": self.gate.cost + watchdog,
            **self.intake.costs,
            **self.masking.costs,
            **({"memory port": self.master.cost} if self.master else {}),
        }

    def obey(self, m: Module, registers: RegisterBlock) -> None:
        """Connect it to the registers."""
        self.intake.obey(m, registers)
        self.masking.obey(m, registers)
        m.d.comb += registers.event["cloud_pixels"].eq(self.masking.finds_cloud)
        if self.master:
            m.d.comb += self.master.base.eq(registers.value["memory_page"])
            m.d.comb += registers.event["status.bus_error"].eq(self.master.error)

    def elaborate(self, platform: object) -> Module:
        m, intake, masking = Module(), self.intake, self.masking
        m.submodules.ports = ports = self.ports
        m.submodules.gate = gate = self.gate
        for_one_frame = reset_only_by(m, gate.resets, "front")
        m.submodules.intake, m.submodules.masking = for_one_frame(intake), for_one_frame(masking)
        expose(m, self, ports, input_ports(self.blueprint))
        chain(m, ports, gate, intake, masking)
        if master := self.master:
            m.submodules.master = master
            expose(m, self, master, axi_master_ports(self.blueprint.bus))
            m.d.comb += master.abandon.eq(gate.resets)
        m.d.sync += intake.heights.ready.eq(self.frame_starts)
        m.d.comb += [
            self.height.eq(intake.heights.payload),
            ports.awaits_end.eq(intake.frame_finder.is_open_ended),
            gate.from_sensor.eq(ports.from_sensor),
            masking.is_starved.eq(intake.is_starved),
            self.idle.eq(gate.idle & intake.idle),
        ]
        # After an upset, a beat that waits in the downlink core may yet start a false frame there.
        # That is a fault too, and must not cost the next true frame.
        m.d.sync += gate.is_empty.eq(intake.idle & ~gate.has_open_frame & ~self.beat_waits)
        self._give(m)
        self._find_faults(m)
        return m

    def _give(self, m: Module) -> None:
        """A frame that is given up ends with a beat that holds no sample."""
        gate, given, seen = self.gate, self.masking.o, self.intake.check.seen
        beat, moves, flips_bit = self.o.payload, self.o.valid & self.o.ready, Signal()
        m.d.comb += [
            beat.eq(given.payload),
            beat.sample[0].eq(given.payload.sample[0] ^ flips_bit),
            *(
                beat[mark].eq(given.payload[mark] | gate.closes)
                for mark in ("filler", "cut", "last")
            ),
            self.o.valid.eq(given.valid & seen.room & ~gate.resets | gate.closes),
            given.ready.eq(self.o.ready & seen.room),
            seen.value.eq(beat.sample),
            seen.lost.eq(beat.cut),
            seen.last.eq(beat.last),
            seen.failed.eq(beat.filler),
            seen.moves.eq(moves),
        ]
        m.d.sync += flips_bit.eq(self.injects | flips_bit & ~moves)
        is_open, stays_open = voted(m, "has_open_frame")
        m.d.comb += gate.has_open_frame.eq(is_open)
        # A false beat in the downlink core starts a frame there, which must be closed too. The
        # closing beat may itself start one, so it is sent only once.
        has_closed = Signal()
        m.d.sync += has_closed.eq(Mux(moves, gate.closes, has_closed))
        with m.If(moves):
            m.d.comb += stays_open.eq(~beat.last)
        with m.Elif(self.frame_starts & ~self.intake.height_is_sound & ~has_closed):
            m.d.comb += stays_open.eq(1)

    def _lacks_start(self, m: Module) -> Value:
        """Whether the downlink core has taken a frame's first beat as part of the frame before."""
        moves, place = self.o.valid & self.o.ready, Signal(_WAITING_BEATS + 1)
        with m.If(moves & ~self.gate.has_open_frame):
            m.d.sync += place.eq(1)
        with m.Elif(self.frame_starts | place[-1]):
            m.d.sync += place.eq(0)
        with m.Elif(moves):
            m.d.sync += place.eq(place << 1)
        return place[-1]

    def _find_faults(self, m: Module) -> None:
        gate, intake = self.gate, self.intake
        m.submodules.watchdog = watchdog = Watchdog(self.blueprint.longest_silence)
        has_cause = self.output_waits | self.masking.awaits_score | self.o.valid & ~self.o.ready
        holds_up = gate.is_waiting
        if self.master:
            has_cause |= self.master.is_waiting
            holds_up |= self.master.lacks_word  # the bus, even if no input follows
        moves = intake.o.valid & intake.o.ready | self.o.valid & self.o.ready
        m.d.comb += watchdog.is_well.eq(~holds_up | moves | has_cause)
        # Some faults lie in what has left. The others may lie in a frame of which nothing has.
        has_given = Signal()
        m.d.sync += has_given.eq((has_given | self.o.valid) & ~gate.resets)
        has_left = intake.check.fault & has_given | self.frame_starts & ~intake.height_is_sound
        has_left |= self._lacks_start(m)
        came_in = gate.is_damaged | self.ports.sensor_is_damaged & gate.serves_sensor
        if orderer := intake.aligner or intake.reorder:
            came_in |= orderer.fault
        was_open, fails = Signal(), has_left | came_in | intake.check.fault | watchdog.expires
        m.d.sync += [
            was_open.eq(gate.has_open_frame),
            self.spoils.eq(has_left | came_in & (gate.has_open_frame | was_open)),
            gate.fault.eq(fails),
            self.finds_upset.eq(fails | self.ports.sensor_is_damaged),
        ]
