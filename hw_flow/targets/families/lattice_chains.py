"""Repacks the carry chains of a Lattice netlist, which halves the LUTs of short sums.

Yosys leaves two things unused. A carry cell's LUT has two spare inputs, which can take over the
logic in front of an operand. And half a cell can start or end a chain, where the tools would add a
whole cell.

Each half of a carry cell has a LUT4, `propagate`. Its sum is `propagate ^ carry`, and it passes the
carry on if `propagate` is high. Otherwise the new carry is `generate`, which is the same LUT's
output with its last inputs low.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

Net = int | str  # as in Yosys's JSON: a number, or a constant "0", "1" or "x"
Cell = dict[str, Any]
Levels = Mapping[Net, int]

_PINS = "ABCD"
_OPEN = "x"  # nextpnr leaves such a pin unconnected
_LUT_CELLS = "LUT4", "INV"
_CONSTANT_CELLS = {"VLO": "0", "VHI": "1"}
_CONSTANTS: Levels = {"0": 0, "1": 1, "x": 0}


@dataclass(frozen=True)
class _Function:
    """Bit `row` of `table` is the result when the nets, lowest first, spell that row."""

    nets: tuple[Net, ...]
    table: int

    @classmethod
    def of(cls, nets: tuple[Net, ...], result: Callable[[Levels], int]) -> "_Function":
        nets = tuple(dict.fromkeys(net for net in nets if net not in _CONSTANTS))
        return cls(nets, sum(result(levels) << row for row, levels in enumerate(_rows(nets))))

    def __call__(self, levels: Levels) -> int:
        return self.table >> sum(levels[net] << at for at, net in enumerate(self.nets)) & 1

    def through(self, net: Net, driver: "_Function") -> "_Function":
        """The same, from the inputs of the LUT that drives this net."""
        if net not in self.nets:
            return self
        nets = (*(each for each in self.nets if each != net), *driver.nets)
        return _Function.of(nets, lambda levels: self({**levels, net: driver(levels)}))


_LOW = _Function((), 0)


@dataclass(frozen=True)
class _Half:
    """One bit of a chain."""

    propagate: _Function
    generate: _Function | None  # none where nothing reads the carry
    sum: Net | None

    @property
    def nets(self) -> tuple[Net, ...]:
        return tuple(dict.fromkeys(self.propagate.nets + (self.generate or _LOW).nets))


@dataclass(frozen=True)
class _Dialect:
    """How a family's netlist spells its cells."""

    carry_cell: str
    generate_pins: int
    adding: dict[str, str]  # the parameters that make the cell add
    contents: Callable[[int], str]  # a LUT's, as a parameter


def _hexadecimal_text(table: int) -> str:
    """Yosys's JSON takes "0x1000" for a vector of bits, unless a space follows it."""
    text = f"0x{table:04X}"
    return f"{text} " if set(text) <= set("01x") else text


_ECP5 = _Dialect("CCU2C", 2, {"INJECT1_0": "NO", "INJECT1_1": "NO"}, "{:016b}".format)
_CERTUS_NX = _Dialect("CCU2", 3, {"INJECT": "NO"}, _hexadecimal_text)


def pack_ecp5(module: dict[str, Any]) -> None:
    """Rewrite a module of Yosys's JSON in place. Its function stays the same."""
    _Packer(module, _ECP5).pack()


def pack_certus_nx(module: dict[str, Any]) -> None:
    _Packer(module, _CERTUS_NX).pack()


def declare_open_ends(module: dict[str, Any]) -> None:
    """nextpnr-ecp5 needs a chain's last carry listed as open, which Yosys would refuse to read."""
    for cell in module["cells"].values():
        if cell["type"] == _ECP5.carry_cell:
            cell["connections"].setdefault("COUT", [_OPEN])
            cell["port_directions"]["COUT"] = "output"


class _Packer:
    def __init__(self, module: dict[str, Any], dialect: _Dialect) -> None:
        self.module, self.dialect, self.cells = module, dialect, module["cells"]
        # Certus-NX's netlists drive their constants from cells.
        drivers = (cell for cell in self.cells.values() if cell["type"] in _CONSTANT_CELLS)
        self.constants = {_net(cell, "Z"): _CONSTANT_CELLS[cell["type"]] for cell in drivers}
        self.high = next((net for net, level in self.constants.items() if level == "1"), "1")
        self.readers = _readers(module)
        self.luts = {_net(c, "Z"): c for c in self.cells.values() if c["type"] in _LUT_CELLS}

    def pack(self) -> None:
        named = (net for wire in self.module["netnames"].values() for net in wire["bits"])
        new_nets = itertools.count(1 + max(net for net in named if isinstance(net, int)))
        for name, chain in self._take_chains().items():
            carry_in, halves = self._halves(chain)
            if not halves:
                continue
            halves = self._started(name, carry_in, list(map(self._absorb, halves)))
            links: list[Net] = [_OPEN, *itertools.islice(new_nets, (len(halves) - 1) // 2), _OPEN]
            for at, ends in enumerate(itertools.pairwise(links)):
                self.cells[f"{name}_bit{2 * at}"] = self._carry_cell(halves[2 * at :][:2], *ends)
        _sweep(self.module)

    def _take_chains(self) -> dict[str, list[Cell]]:
        """A chain ends where anything but the next cell reads its carry."""
        names = [name for name, c in self.cells.items() if c["type"] == self.dialect.carry_cell]
        taken = {name: self.cells.pop(name) for name in names}
        carries = {_net(cell, "COUT") for cell in taken.values()} - {_OPEN}
        following = {
            net: cell
            for cell in taken.values()
            if (net := _net(cell, "CIN")) in carries and self.readers[net] == 1
        }
        chains = {name: [c] for name, c in taken.items() if _net(c, "CIN") not in following}
        for chain in chains.values():
            while (net := _net(chain[-1], "COUT")) in following:
                chain.append(following[net])
        return chains

    def _halves(self, chain: list[Cell]) -> tuple[_Function, list[_Half]]:
        """The carry in, and the bits up to the last that is read, which may be the carry out."""
        halves = []
        for cell, side in itertools.product(chain, "01"):
            assert self.dialect.adding.items() <= cell["parameters"].items()
            pins, table = [pin + side for pin in _PINS], _contents(cell, f"INIT{side}")
            generate = self._function(cell, pins[: self.dialect.generate_pins], table)
            halves.append(
                _Half(self._function(cell, pins, table), generate, _net(cell, f"S{side}"))
            )
        halves.append(_Half(_LOW, None, _net(chain[-1], "COUT")))
        halves = [
            half
            if isinstance(half.sum, int) and self.readers[half.sum]
            else replace(half, sum=None)
            for half in halves
        ]
        while halves and not halves[-1].sum:
            halves.pop()
        halves[-1:] = [replace(half, generate=None) for half in halves[-1:]]
        carry_in = self._function(chain[0], ["CIN"], 0b10)
        while halves and not halves[0].sum and not halves[0].propagate.nets:  # it only feeds in
            first = halves.pop(0)
            carry_in = carry_in if first.propagate.table else first.generate or _LOW
        return carry_in, halves

    def _absorb(self, half: _Half) -> _Half:
        """Takes in the LUTs that drive it for as long as they fit, those with few readers first."""
        for net in sorted(filter(self.luts.get, half.nets), key=self.readers.__getitem__):
            lut = self.luts[net]
            table = 0b01 if lut["type"] == "INV" else _contents(lut, "INIT")
            driver = self._function(lut, "A" if lut["type"] == "INV" else _PINS, table)
            if len({*half.nets, *driver.nets} - {net}) <= len(_PINS):
                generate = half.generate and half.generate.through(net, driver)
                merged = _Half(half.propagate.through(net, driver), generate, half.sum)
                if self._wiring(merged):
                    return self._absorb(merged)
        return half

    def _started(self, name: str, carry_in: _Function, halves: list[_Half]) -> list[_Half]:
        """A chain's own carry input is undefined, so its first half must not propagate.

        That half makes the carry into the lowest bit. Or, where that spares a cell, it makes the
        carry out of the lowest bit, whose sum is then a plain LUT.
        """
        lowest = halves[0]
        nets, generate = lowest.nets + carry_in.nets, lowest.generate or _LOW
        carry = _Function.of(nets, lambda at: (carry_in if lowest.propagate(at) else generate)(at))
        merged = _Half(_LOW, carry, None)
        if len(halves) % 2 or not self._wiring(merged):
            return [self._absorb(_Half(_LOW, carry_in, None)), *halves]
        if lowest.sum:
            total = _Function.of(nets, lambda at: lowest.propagate(at) ^ carry_in(at))
            inputs, table = self._pins(_Half(total, None, None), "")
            self.cells[f"{name}_first"] = _cell("LUT4", {"INIT": table}, inputs, {"Z": lowest.sum})
        return [merged, *halves[1:]]

    def _wiring(self, half: _Half) -> tuple[list[Net], int] | None:
        """The net on each pin and the LUT's contents, unless no wiring gives both functions."""
        if len(nets := half.nets) > len(_PINS):
            return None
        results = tuple(
            (half.propagate(levels), half.generate(levels) if half.generate else None)
            for levels in _rows(nets)
        )
        if not (found := _fit(len(nets), results, self.dialect.generate_pins)):
            return None
        on_pin = dict(zip(found[0], nets, strict=True))
        return [on_pin.get(pin, self.high) for pin in range(len(_PINS))], found[1]

    def _pins(self, half: _Half, side: str) -> tuple[dict[str, Net], str]:
        """Its wiring, as the netlist spells it."""
        wiring = self._wiring(half)
        assert wiring, "a half is kept only while it fits"
        pins = {pin + side: net for pin, net in zip(_PINS, wiring[0], strict=True)}
        return pins, self.dialect.contents(wiring[1])

    def _carry_cell(self, halves: list[_Half], carry_in: Net, carry_out: Net) -> Cell:
        inputs: dict[str, Net] = {"CIN": carry_in}
        outputs = {} if carry_out == _OPEN else {"COUT": carry_out}
        parameters = dict(self.dialect.adding)
        for side, half in zip("01", [*halves, _Half(_LOW, None, None)], strict=False):
            pins, parameters[f"INIT{side}"] = self._pins(half, side)
            inputs |= pins
            if half.sum:
                outputs[f"S{side}"] = half.sum
        return _cell(self.dialect.carry_cell, parameters, inputs, outputs)

    def _function(self, cell: Cell, pins: Iterable[str], table: int) -> _Function:
        nets = (_net(cell, pin) for pin in pins)
        wired = _Function(tuple(self.constants.get(net, net) for net in nets), table)
        return _Function.of(wired.nets, wired)


@functools.cache
def _fit(
    count: int, results: tuple[tuple[int, int | None], ...], generate_pins: int
) -> tuple[tuple[int, ...], int] | None:
    """Pins for so many nets, and a LUT's contents, given each row's `(propagate, generate)`."""
    for pins in itertools.permutations(range(len(_PINS)), count):
        wanted = set()
        for row, (propagate, generate) in enumerate(results):
            # A pin with no net is high.
            address = 15 - sum(1 << pin for at, pin in enumerate(pins) if not row >> at & 1)
            wanted.add((address, propagate))
            if not propagate and generate is not None:
                wanted.add((address % 2**generate_pins, generate))
        if len(dict(wanted)) == len(wanted):
            return pins, sum(bit << address for address, bit in wanted)
    return None


def _cell(
    kind: str, parameters: dict[str, str], inputs: dict[str, Net], outputs: dict[str, Net]
) -> Cell:
    return {
        "type": kind,
        "parameters": parameters,
        "attributes": {},
        "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
        "connections": {pin: [net] for pin, net in (inputs | outputs).items()},
    }


def _sweep(module: dict[str, Any]) -> None:
    """Remove the LUTs that nothing reads any more."""
    cells = module["cells"]
    while True:
        readers = _readers(module)
        luts = (name for name, cell in cells.items() if cell["type"] in _LUT_CELLS)
        unread = [name for name in luts if not readers[_net(cells[name], "Z")]]
        if not unread:
            return
        for name in unread:
            del cells[name]


def _readers(module: dict[str, Any]) -> Counter[Net]:
    readers = Counter(net for port in module["ports"].values() for net in port["bits"])
    for cell in module["cells"].values():
        for pin, nets in cell["connections"].items():
            if cell["port_directions"][pin] != "output":
                readers.update(nets)
    return readers


def _net(cell: Cell, pin: str) -> Net:
    return cell["connections"].get(pin, [_OPEN])[0]


def _contents(cell: Cell, parameter: str) -> int:
    text = cell["parameters"][parameter]
    return int(text, 16 if text.startswith("0x") else 2)


def _rows(nets: tuple[Net, ...]) -> Iterator[Levels]:
    for row in range(1 << len(nets)):
        yield {**_CONSTANTS, **{net: row >> at & 1 for at, net in enumerate(nets)}}
