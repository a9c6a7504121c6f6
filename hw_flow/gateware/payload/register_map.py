"""A map of 32-bit registers. The hardware, the driver and the documents all come from one."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from systemrdl import RDLCompiler
from systemrdl.node import AddrmapNode, FieldNode

from hw_flow.ccsds123.rules import integer_range, require_range
from hw_flow.errors import InputError

HIGH = ".high"

_TRAITS = "is_retained", "is_voted", "causes_loss"


class Access(Enum):
    SETTING = "read, write"
    CONSTANT = "read, constant"
    LIVE = "read"
    FLAG = "read, write 1 to clear"
    COUNT = "read, counts"
    NUMBER = "read, write, counts"

    @property
    def is_writable(self) -> bool:
        return "write" in self.value


@dataclass(frozen=True)
class Field:
    name: str
    address: int
    bits: int
    low: int = 0
    access: Access = Access.SETTING
    reset: int = 0
    signed: bool = False
    description: str = ""
    is_retained: bool = False  # through a reset
    is_voted: bool = False  # it has three copies, so an upset does not change it
    causes_loss: bool = False  # it is cleared when an upset has changed any setting

    @property
    def mask(self) -> int:
        return ((1 << self.bits) - 1) << self.low

    def encode(self, value: int) -> int:
        require_range(f"the register {self.name}", value, *integer_range(self.bits, self.signed))
        return (int(value) << self.low) & self.mask

    def decode(self, word: int) -> int:
        value = (word & self.mask) >> self.low
        return value - (value >> (self.bits - 1) << self.bits) if self.signed else value


class RegisterMap(dict[str, Field]):
    """Fields by name, such as `lines`, `status.idle` or `band[3].limit.cloud`."""

    def __missing__(self, name: str) -> Field:
        raise InputError(f"there is no register field called {name!r}")

    @classmethod
    def from_systemrdl(cls, text: str) -> "RegisterMap":
        nodes = _compile(text).descendants(unroll=True)
        fields = [_field(node) for node in nodes if isinstance(node, FieldNode)]
        return cls({field.name: field for field in fields})

    @classmethod
    def of_controls(cls, inputs: Mapping[str, int]) -> "RegisterMap":
        """A register for each control port among the inputs of a core that has no registers.

        A port of more than 32 bits has a second, whose name ends in `HIGH`.
        """
        standard = ("s_axi", "m_axis_", "sensor_")
        widths = {
            name: bits
            for name, bits in inputs.items()
            if name not in ("clk", "rst") and not name.startswith(standard)
        }
        words = {name: min(bits, 32) for name, bits in widths.items()}
        words |= {name + HIGH: bits - 32 for name, bits in widths.items() if bits > 32}
        ports = enumerate(sorted(words.items()))
        return cls({name: Field(name, 4 * index, bits) for index, (name, bits) in ports})

    @property
    def address_bits(self) -> int:
        return max([4, *(field.address for field in self.values())]).bit_length()

    @property
    def flags(self) -> list[str]:
        return [name for name, field in self.items() if field.access is Access.FLAG]

    def at(self, address: int) -> list[Field]:
        return [field for field in self.values() if field.address == address]

    def table(self) -> str:
        """In Markdown. Registers that repeat share a row, with each reset value if those differ."""
        rows = [("Address", "Field", "Bits", "Access", "Reset", "Meaning"), ("---",) * 6]
        return "\n".join(f"| {' | '.join(row)} |" for row in [*rows, *self._rows()])

    def _rows(self) -> Iterator[tuple[str, ...]]:
        listed = (field for name, field in self.items() if not re.search(r"[1-9]", name))
        for _, (field, *alike) in groupby(listed, attrgetter("address", "description")):
            name = field.name
            if alike:  # they are named after the flags that they belong to
                shown = f"`{name.partition('.')[0]}.FLAG`", "Those of the flags", field.access.value
                yield f"0x{field.address:03X}", *shown, str(field.reset), field.description
                continue
            address, copies = f"0x{field.address:03X}", [field]
            while "0" in name and (copy := self.get(name.replace("0", str(len(copies))))):
                copies.append(copy)
            if len(copies) > 1:
                address += f" + {copies[1].address - field.address} n, n < {len(copies)}"
            high = field.low + field.bits - 1
            bits = f"{high}:{field.low}" if high > field.low else str(high)
            resets = [str(each.decode(each.reset << each.low)) for each in copies]
            is_unknown = field.access in (Access.LIVE, Access.CONSTANT)
            reset = "" if is_unknown else ", ".join(resets if len(set(resets)) > 1 else resets[:1])
            yield (
                address,
                f"`{name.replace('0', '{n}')}`",
                bits + ", signed" * field.signed,
                field.access.value,
                reset,
                field.description,
            )


def write_c_header(systemrdl: str, path: Path) -> None:
    from peakrdl_cheader.c_standards import CStandard
    from peakrdl_cheader.exporter import CHeaderExporter

    CHeaderExporter().export(_compile(systemrdl), str(path), std=CStandard.gnu99)


def _compile(text: str) -> AddrmapNode:
    compiler = RDLCompiler()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "registers.rdl").write_text(text, encoding="utf-8")
        compiler.compile_file(str(path))
    return compiler.elaborate().top


def _field(node: FieldNode) -> Field:
    if node.get_property("hwset"):
        access = Access.FLAG
    elif node.get_property("counter"):
        access = Access.NUMBER if node.is_sw_writable else Access.COUNT
    elif node.is_sw_writable:
        access = Access.SETTING
    else:
        access = Access.LIVE if node.is_hw_writable else Access.CONSTANT
    reset = node.get_property("reset")
    return Field(
        name=node.get_path().partition(".")[2].removesuffix(".value"),
        address=node.parent.absolute_address,
        bits=node.width,
        low=node.low,
        access=access,
        reset=reset if isinstance(reset, int) else 0,
        signed=bool(node.get_property("is_signed")),
        description=node.get_property("desc") or "",
        **{name: bool(node.get_property(name)) for name in _TRAITS},
    )
