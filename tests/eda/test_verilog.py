# amaranth: UnusedElaboratable=no
import operator
import random
import re
import subprocess
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

import pytest
from amaranth import Cat, Const, Module, Mux, Shape, Signal
from amaranth.back import rtlil
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from hw_flow.eda import tools, verilog
from hw_flow.eda.yosys import run_script, synthesise, to_rtl
from hw_flow.errors import ToolError
from hw_flow.streams import AxiStreamTop, SkidBuffer
from hw_flow.targets import FAMILIES, REFERENCE_FAMILY

BINARY = attrgetter("add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "ge")(operator)
NAMES = ["sum", "reg", "input", "a b", "9lives", "x$y", "*/", "sum"]


class RandomCircuit(wiring.Component):
    def __init__(self, seed, depth=1):
        self.random, self.depth = random.Random(seed), depth
        inputs = {f"a{number}": In(self.shape()) for number in range(3)}
        super().__init__(inputs | {f"y{number}": Out(self.shape()) for number in range(4)})

    def shape(self):
        return Shape(self.random.randint(1, 5), self.random.random() < 0.4)

    def value(self, known, depth=2):
        pick = self.random
        if not depth:
            return pick.choice([*known, Const(pick.randint(-3, 5))])
        left, right, amount = (self.value(known, depth - 1) for _ in range(3))
        amount = amount.as_unsigned()[:2]
        bits = left.as_unsigned()  # past a signed one's end, that back end does not repeat the sign
        options = [
            *(lambda op=op: op(left, right) for op in BINARY),
            *(lambda: ~left, lambda: -left, left.any, left.all, left.xor, left.as_signed),
            *(lambda: left << amount, lambda: left >> amount, lambda: Cat(left, right)),
            *(lambda: bits.bit_select(amount, 1), lambda: bits.word_select(amount, 3)),
            *(lambda: Mux(amount, left, right), lambda: left[len(left) // 2 :]),
        ]
        return pick.choice(options)()

    def assign(self, m, domain, targets, known, depth=2):
        for _ in range(2):
            kind, target = self.random.randrange(4) if depth else 0, self.random.choice(targets)
            if kind < 2:
                part = target[self.random.randrange(len(target)) :] if kind else target
                m.d[domain] += part.eq(self.value(known))
            elif kind == 2:
                for branch in (m.If, m.Elif, lambda _: m.Else()):
                    with branch(self.value(known, 1).as_unsigned()):
                        self.assign(m, domain, targets, known, depth - 1)
            else:
                with m.Switch(Cat(known)[:3]):
                    for patterns in ([0, 5], ["1-0"], ["--1"]):
                        with m.Case(*patterns):
                            self.assign(m, domain, targets, known, depth - 1)

    def elaborate(self, platform):
        m, known = Module(), [self.a0, self.a1, self.a2]
        registers = [
            Signal(self.shape(), name=name, reset_less=name == "sum") for name in NAMES[:3]
        ]
        known += registers
        for name in NAMES[3:]:
            signal = Signal(self.shape(), name=name.replace(" ", "."))
            self.assign(m, "comb", [signal], known, self.random.randrange(2))
            known = [*known, signal]
        m.submodules.table = memory = Memory(shape=4, depth=4, init=[1, 2, 3, 4])
        write, reads = memory.write_port(granularity=2), ["sync", "comb"]
        read = memory.read_port(domain=self.random.choice(reads))
        for signal in (write.addr, write.data, write.en, read.addr):
            m.d.comb += signal.eq(self.value(known, 1))
        known.append(read.data)
        if self.depth:
            m.submodules.wire = inner = RandomCircuit(self.random.random(), self.depth - 1)
            m.d.comb += Cat(inner.a0, inner.a1, inner.a2).eq(Cat(self.value(known), *known))
            known += [inner.y0, inner.y1, inner.y2[:1]]
        for _ in range(2):
            self.assign(m, "sync", registers, known)
        m.d.comb += [y.eq(self.value(known)) for y in (self.y0, self.y1, self.y2)]
        m.d.comb += self.y3.eq(Cat(known[-1], *registers))
        return m


def prove_equal(seeds, folder, edit=lambda text: text, family=REFERENCE_FAMILY):
    script = []
    for seed in seeds:
        (folder / f"{seed}.il").write_text(rtlil.convert(RandomCircuit(seed), name="theirs"))
        (folder / f"{seed}.v").write_text(
            edit(verilog.convert(RandomCircuit(seed), "ours", family))
        )
        script += [
            *("design -reset", f"read_rtlil {seed}.il", "setattr -unset init"),
            *("setattr -mod -unset top", f"read_verilog {seed}.v"),
            *("proc -norom", "flatten", "memory -nordff", "opt_clean"),
            "miter -equiv -flatten theirs ours miter",
            "sat -verify -prove trigger 0 -seq 3 -set-init-zero miter",
        ]
    run_script(script, folder)


def test_random_circuits_equal_what_amaranths_own_back_end_makes(tmp_path):
    prove_equal(range(8), tmp_path)


def test_the_proof_would_notice_a_lost_sign(tmp_path):
    with pytest.raises(ToolError, match="proof did fail"):
        prove_equal(range(12), tmp_path, lambda text: text.replace("$signed", "$unsigned"))


def test_no_width_is_implied_and_no_name_is_escaped_or_a_number(tmp_path):
    text = "".join(
        verilog.convert(RandomCircuit(seed), f"top{seed}", REFERENCE_FAMILY) for seed in range(12)
    )
    assert not re.search(r"\\|\b_\d+_\b", text)
    (tmp_path / "all.v").write_text(text)
    command = [tools.find("verilator"), "--lint-only", "-Wno-fatal", tmp_path / "all.v"]
    lint = subprocess.run(command, capture_output=True, text=True, check=True)
    # The circuits do compare with constants, and have no common top.
    assert set(re.findall(r"%Warning-(\w+)", lint.stderr)) <= {"MULTITOP", "CMPCONST", "UNSIGNED"}


class TupleAssignments(wiring.Component):
    i: In(4)
    o: Out(4)

    def elaborate(self, platform):
        m = Module()
        first, number, second, third = Signal(4), 7, Signal.like(self.i), Signal(4)
        fourth, fifth, sixth = (Signal(4) for _ in range(3))
        _unused, seventh, eighth = (Signal(4) for _ in range(3))
        chain = [self.i, first, second, third, fourth, fifth, sixth, seventh, eighth, self.o]
        m.d.sync += [later.eq(earlier + number) for earlier, later in pairwise(chain)]
        return m


def test_signals_that_one_statement_makes_keep_their_names_and_none_takes_anothers():
    text = verilog.convert(TupleAssignments(), "top", REFERENCE_FAMILY)
    for earlier, later in pairwise(["i", "first", "second", "third", "fourth", "fifth", "sixth"]):
        assert f"{later} <= {earlier} + 4'd7;" in text
    assert "unused" not in text


def test_triplicated_circuits_behave_as_before(tmp_path):
    prove_equal(range(3), tmp_path, family=replace(REFERENCE_FAMILY, corrects=True))


@pytest.mark.parametrize("family", ["ECP5", "UltraScale+", "PolarFire"])
def test_synthesis_keeps_the_copies_of_flip_flops_that_have_a_reset(family):
    def flip_flops(family):
        rtl = to_rtl(AxiStreamTop(SkidBuffer(8)), "buffer", family=family)
        return synthesise(rtl, family).resources.ff

    # The two flags have a reset, and the two bytes have none.
    assert flip_flops(FAMILIES[family]) == 2 * 8 + 2
    assert flip_flops(replace(FAMILIES[family], corrects=True)) == 2 * 8 + 3 * 2
