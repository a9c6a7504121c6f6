"""A payload in Verilator, to be driven as a host and a sensor would drive it."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

import numpy as np

from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import NO_STALLS, Stalls, compile_simulator
from hw_flow.errors import SimulationError
from hw_flow.gateware.front_end.axi_master import MEMORY_MODEL
from hw_flow.gateware.payload.blueprint import Blueprint
from hw_flow.gateware.payload.driver import Received
from hw_flow.gateware.payload.register_map import Field

_BEAT_BYTES = 4


class _Command(IntEnum):
    READ, WRITE, RESET, STREAM, SENSE, IRQ, MEMORY = range(7)


@contextmanager
def simulated_payload(
    rtl: Rtl, blueprint: Blueprint, idle: Field, patience: int, stalls: Stalls = NO_STALLS
) -> Iterator["Bench"]:
    """`patience` is the clocks of silence after which nothing more is awaited, if not `idle`."""
    ports = f"#define IDLE_ADDRESS {idle.address}\n#define IDLE_MASK {idle.mask}\n"
    ports += "#define TAKES_MASK\n" * (blueprint.network is None)
    if blueprint.has_memory_port:
        ports += f"#define HAS_MEMORY_PORT\n{MEMORY_MODEL.read_text(encoding='utf-8')}"
    program = compile_simulator(rtl, Path(__file__).with_suffix(".cpp"), ports)
    pipe = subprocess.PIPE
    command = [str(program), str(stalls.seed), *rtl.plusargs()]
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        yield Bench(process, patience, stalls)
    except BaseException:
        process.kill()
        raise
    finally:  # at the end of its input, the simulator writes what it has recorded
        with suppress(BrokenPipeError):
            process.communicate()


class Bench:
    """A `Device`. Time passes only during its calls."""

    def __init__(self, process: subprocess.Popen, patience: int, stalls: Stalls) -> None:
        self._process, self.patience, self.stalls = process, patience, stalls

    def read(self, address: int) -> int:
        return int(self._ask(_Command.READ, address)[0])

    def write(self, address: int, word: int, strobes: int = 0b1111) -> None:
        self._ask(_Command.WRITE, address, word, strobes)

    def reset(self) -> None:
        """For one clock."""
        self._ask(_Command.RESET)

    @property
    def irq(self) -> bool:
        return bool(self._ask(_Command.IRQ)[0])

    def set_memory(
        self, latency: range, stall_percent: int = 0, failing_write: int = 0, failing_read: int = 0
    ) -> range:
        """Each burst of the external memory is answered after a random number of clocks.

        The failing bursts are counted from 1, from now on. Returns the addresses written so far.
        """
        behaviour = latency[0], latency[-1], stall_percent, failing_write, failing_read
        return range(*self._ask(_Command.MEMORY, *behaviour).tolist())

    def stream(self, beats: np.ndarray, marks: np.ndarray, expected: int) -> Received:
        words = np.zeros((len(beats), 8), np.uint8)
        words[:, : beats.shape[1]], words[:, 4] = beats, marks
        stalls = self.stalls.gap_percent, self.stalls.stall_percent
        limits = -(-expected // _BEAT_BYTES), self.patience
        return _received(self._ask(_Command.STREAM, *stalls, *limits, len(beats), data=words))

    def sense(
        self,
        samples: np.ndarray,
        valid: np.ndarray,
        frame: np.ndarray,
        period: float,
        blocked: range = range(0),
        cloud: np.ndarray | int = 0,
    ) -> Received:
        """Drive the sensor's pins, with a value of each for every one of its clocks.

        Its `period` is in clocks of the core. The output is refused during its clocks `blocked`.
        """
        words = samples.astype("<u4") | (valid + 2 * frame + 4 * cloud).astype("<u8") << 32
        timing = round(1000 * period), blocked.start, blocked.stop, self.patience
        return _received(self._ask(_Command.SENSE, *timing, len(words), data=words))

    def _ask(self, *words: int, data: np.ndarray | None = None) -> np.ndarray:
        process = self._process
        assert process.stdin and process.stdout and process.stderr  # noqa: PT018
        with suppress(BrokenPipeError):
            process.stdin.write(np.array(words, "<u8").tobytes())
            process.stdin.write(b"" if data is None else data.tobytes())
            process.stdin.flush()
        if not (count := process.stdout.read(8)):
            why = process.stderr.read().decode(errors="replace").strip()
            raise SimulationError(f"the payload's simulation stopped: {why or process.wait()}")
        return np.frombuffer(process.stdout.read(8 * int.from_bytes(count, "little")), "<u8")


def _received(words: np.ndarray) -> Received:
    beats = words[:-1].view(np.uint8).reshape(-1, 8)
    return Received.of_beats(beats[:, :_BEAT_BYTES], beats[:, 4:5], beats[:, 7] > 0, int(words[-1]))
