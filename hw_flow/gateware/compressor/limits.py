"""The error limits: from their ports to the quantizer and, if periodic, into the stream."""

from collections.abc import Mapping

from hw_flow.ccsds123 import ImageParams, Params
from hw_flow.gateware.compressor.packer import Code
from hw_flow.gateware.compressor.sequencer import Position, Step
from hw_flow.hls import BIT, Counter, Int, Interval, Lanes, Part, Register, pick, select


def limit_ports(params: Params, kind: str) -> list[str]:
    """The controls that carry the absolute or the relative limits."""
    name = f"{kind}_error_limit"
    if getattr(params, f"{kind}_error_band_dependent"):
        return [f"{name}_{band}" for band in range(params.nz or 0)]
    return [name] * (kind in params.limit_kinds)


def period_steps(params: ImageParams, lanes: Lanes) -> int:
    """The beats from one update of the limits to the next, or 0 if there are no updates."""
    exponent = params.error_update_period_exponent
    return 0 if exponent is None else params.nx * lanes.beats(params.nz) << exponent


def _inverse(limit: Int, register: Register) -> Int:
    return limit ^ register.interval.high


class ErrorLimits(Part):
    """Limits for a whole image. They are held from its header on, so the two agree."""

    update_steps = 0

    def __init__(self, params: ImageParams, lanes: Lanes, sets: int = 1) -> None:
        self.params, self.lanes = params, lanes
        self.controls = {
            port: Interval.of_bits(getattr(params, f"{kind}_error_bit_depth"))
            for kind in params.limit_kinds
            for port in limit_ports(params, kind)
        }
        self.held = [[Register(bounds) for bounds in self.controls.values()] for _ in range(sets)]
        # For the check on each error. They are inverted, so that synthesis cannot merge the two.
        self.inverted = [[Register(each.interval) for each in held] for held in self.held]

    @property
    def pauses(self) -> Int:
        """Whether this step only writes limits. All other parts must then stand still."""
        return 0

    def advance(self, step: Step, given: Mapping[str, Int]) -> tuple[Step, Code]:
        """Read the ports if it is time. Returns the step as it now is, and bits for the stream."""
        self.load(0, step.in_header, given)
        return step, Code(0, 0)

    def load(self, number: int, enable: Int, given: Mapping[str, Int]) -> None:
        copies = zip(self.controls, self.held[number], self.inverted[number], strict=True)
        for port, held, inverted in copies:
            held.load(enable, given[port])
            inverted.load(enable, _inverse(given[port], held))

    def of_sample(self, at: Position) -> dict[str, Int]:
        """The limit of each kind."""
        return self._pick(at, [[each.value for each in held] for held in self.held])

    def copy_of_sample(self, at: Position) -> dict[str, Int]:
        """The same, from flip-flops of its own."""
        copies = [[_inverse(each.value, each) for each in held] for held in self.inverted]
        return self._pick(at, copies)

    def _pick(self, at: Position, sets: list[list[Int]]) -> dict[str, Int]:
        by_port = [dict(zip(self.controls, values, strict=True)) for values in sets]

        def limit(kind: str) -> Int:
            ports = limit_ports(self.params, kind)
            rows = [[values[port] for port in ports] for values in by_port]
            return pick(at.limit_set, [self.lanes.pick(at.band, row) for row in rows])

        return {kind: limit(kind) for kind in self.params.limit_kinds}


class PeriodicLimits(ErrorLimits):
    """Limits that are read anew with the first beat of each period, and written before its codes.

    The coder runs `latency` steps behind the input, so several periods can be under way. Each has
    one of `sets` sets of registers. When the coder reaches a period, the kernel pauses: first until
    the coder's last bits are out, which takes `coder_lag` steps, and then a step for each limit.
    """

    def __init__(
        self, params: ImageParams, lanes: Lanes, sets: int, latency: int, coder_lag: int
    ) -> None:
        super().__init__(params, lanes, sets)
        self.period_step = Counter(period_steps(params, lanes))
        self.last_step_at_coder = (latency - 1) % period_steps(params, lanes)
        self.loading_set, self.writing_set = Counter(sets), Counter(sets)
        self.waits = max(coder_lag, 1)  # without latency, the pause's first step reads the ports
        self.update_steps = self.waits + len(self.controls)
        self.pausing, self.update_step = Register(BIT), Counter(self.update_steps)

    @property
    def pauses(self) -> Int:
        return self.pausing.value

    def advance(self, step: Step, given: Mapping[str, Int]) -> tuple[Step, Code]:
        runs, period_step = self.pauses == 0, self.period_step.value
        period_ends = self.period_step.advance(runs, clear=step.in_header)
        self.loading_set.advance(period_ends, clear=step.in_header)
        for number in range(len(self.held)):
            self.load(number, (period_step == 0) & (self.loading_set.value == number), given)

        update_ends = self.update_step.advance(self.pauses)
        self.writing_set.advance(update_ends, clear=step.in_header)
        is_due = step.pixel_follows & (step.in_header | (period_step == self.last_step_at_coder))
        self.pausing.next = select(self.pauses, update_ends == 0, is_due)

        idle = ("last_band", "is_sample", "first_pixel")
        slot = step.slot._replace(**{name: getattr(step.slot, name) & runs for name in idle})
        position = step.position._replace(limit_set=self.loading_set.value)
        return step._replace(position=position, slot=slot), self.update_code()

    def update_code(self) -> Code:
        """Outside a pause `update_step` is 0, and this is nothing."""
        waiting, step = [0] * self.waits, self.update_step.value
        sets = [[*waiting, *(register.value for register in held)] for held in self.held]
        value = pick(self.writing_set.value, [pick(step, values) for values in sets])
        lengths = [*waiting, *(bounds.width for bounds in self.controls.values())]
        return Code(value, pick(step, lengths))
