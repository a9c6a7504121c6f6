# amaranth: UnusedElaboratable=no
"""The payload's top level. Start reading here."""

from amaranth import Cat, Fragment, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.payload.blueprint import Blueprint
from hw_flow.gateware.payload.formats import Injection
from hw_flow.gateware.payload.front_half import FrontHalf, outer_ports
from hw_flow.gateware.payload.plumbing import chain, expose
from hw_flow.gateware.payload.register_block import RegisterBlock, axi_lite_ports
from hw_flow.gateware.payload.register_map import RegisterMap
from hw_flow.streams import Block, SkidBuffer
from hw_flow.streams.correction import with_memory_errors
from hw_flow.targets import Family

# Ports of the downlink core that come straight from the register of the same name.
_PLAIN_CONTROLS = (
    *("acquisition", "time_high", "model_hash_low", "model_hash_high"),
    *("nodata", "rate", "discard_cloud"),
)


class PayloadTop(wiring.Component):
    """Samples in on AXI4-Stream or from a sensor, packets out, and registers on AXI4-Lite.

    front half -> downlink -> packets
    """

    def __init__(self, blueprint: Blueprint, downlink: Block, fields: RegisterMap) -> None:
        self.blueprint, self.front, self.downlink = blueprint, FrontHalf(blueprint), downlink
        self.registers, packet = RegisterBlock(fields), downlink.o.payload
        self.registers.watched.append(downlink.time_low)
        super().__init__(
            {
                **outer_ports(blueprint),
                "m_axis_tdata": Out(len(packet.data)),
                "m_axis_tkeep": Out(len(packet.keep)),
                **dict.fromkeys(["m_axis_tlast", "m_axis_tvalid", "irq"], Out(1)),
                "m_axis_tready": In(1),
                **axi_lite_ports(fields.address_bits),
            }
        )

    def elaborate(self, platform: Family | None) -> Module | Fragment:
        m = Module()
        m.submodules.registers = registers = self.registers
        m.submodules.front = front = self.front
        m.submodules.downlink = downlink = self.downlink
        m.submodules.output = output = SkidBuffer(downlink.o.payload.shape().size)
        chain(m, front, downlink, output)
        expose(m, self, registers, axi_lite_ports(registers.fields.address_bits))
        expose(m, self, front, outer_ports(self.blueprint))
        m.d.comb += [
            Cat(self.m_axis_tdata, self.m_axis_tkeep, self.m_axis_tlast).eq(output.o.payload),
            self.m_axis_tvalid.eq(output.o.valid),
            output.o.ready.eq(self.m_axis_tready),
            front.output_waits.eq(output.o.valid),
            front.beat_waits.eq(downlink.holds_beat),
            front.frame_starts.eq(downlink.frame_starts),
        ]
        m.d.sync += registers.value["status.idle"].eq(front.idle & downlink.idle & ~output.o.valid)
        front.obey(m, registers)
        self._control_downlink(m)
        self._interrupt(m)
        return self._count_errors(m, platform)

    def _count_errors(self, m: Module, platform: Family | None) -> Module | Fragment:
        registers, front, event = self.registers, self.front, self.registers.event
        was_written, corrects_word = Signal(), Signal()
        injects = {kind: was_written & (registers.value["inject"] == kind) for kind in Injection}
        m.d.sync += was_written.eq(registers.written["inject"])
        m.d.comb += [
            self.downlink.upset.eq(front.spoils | registers.has_changed),
            event["status.upset"].eq(front.finds_upset | self.downlink.finds_upset),
            event["status.settings_upset"].eq(registers.has_changed),
            event["detected_errors"].eq(event["status.upset"] | registers.has_changed),
            event["corrected_errors"].eq(registers.corrects | corrects_word),
            front.injects.eq(injects[Injection.SAMPLE]),
            registers.injects.eq(injects[Injection.SETTING]),
        ]
        hooks = {"corrected": corrects_word, "inject": injects[Injection.MEMORY]}
        return with_memory_errors(m, platform, **hooks, target=front.intake.heights_queue)

    def _control_downlink(self, m: Module) -> None:
        downlink, value, event = self.downlink, self.registers.value, self.registers.event
        with m.If(self.registers.written["time_high"]):
            m.d.sync += downlink.time_low.eq(value["time_low"])
        m.d.comb += [
            downlink.lines.eq(self.front.height),
            downlink.sample_apid.eq(value["apid.samples"]),
            downlink.mask_apid.eq(value["apid.mask"]),
        ]
        for name in (name for name in _PLAIN_CONTROLS if name in value):
            m.d.comb += getattr(downlink, name).eq(value[name])
        for name in ("acquisition", "frames", "events.frame_started"):
            m.d.comb += event[name].eq(downlink.frame_starts)
        m.d.comb += event["events.frame_sent"].eq(downlink.frame_ends)
        if "rate" in value:
            m.d.comb += event["status.rate_missed"].eq(downlink.rate_missed)
        for name in ("segments", "short_segments", "packets"):
            m.d.comb += value[name].eq(getattr(downlink, name))
        for z in range(self.blueprint.swath.bands):
            m.d.comb += [
                getattr(downlink, f"max_error_{z}").eq(value[f"band[{z}].limit.clear"]),
                getattr(downlink, f"cloud_error_{z}").eq(value[f"band[{z}].limit.cloud"]),
            ]

    def _interrupt(self, m: Module) -> None:
        value, flags = self.registers.value, self.registers.fields.flags
        raised = (value[flag] & value[f"interrupt.{flag.partition('.')[2]}"] for flag in flags)
        m.d.sync += self.irq.eq(Cat(raised).any())
