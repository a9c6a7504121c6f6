import random

import pytest

from hw_flow.hls import Interval, Kernel, look_up
from hw_flow.hls.graph import Value
from hw_flow.hls.lowering import lower
from hw_flow.hls.operations import MEANINGS
from hw_flow.hls.tracing import trace


class Table(Kernel):
    name, input = "table", Interval(0, 15)

    def __init__(self, words):
        self.words = words

    def step(self, beat):
        return look_up(beat, self.words)


def given_out(graph, stored):
    """The output, if the graph's one table answers with this word."""
    (table,) = graph.states
    values = {table.read: stored}
    for node in (node for node in graph.nodes if node.operands):
        operands = (values[each] if isinstance(each, Value) else each for each in node.operands)
        values[node] = int(MEANINGS[node.op](*operands))
    return values[graph.outputs["data"]]


@pytest.mark.parametrize("copied", [(), ["table0"]])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("bits", [1, 2, 3, 5, 8, 9, 18, 26, 32, 50])
def test_any_one_flipped_bit_of_a_word_is_corrected(bits, signed, copied):
    span, draw = Interval.of_bits(bits, signed=signed), random.Random(bits)
    words = [span.low, span.high, *(draw.randint(span.low, span.high) for _ in range(14))]
    graph = lower(trace(Table(words)), copied=copied)
    (table,) = graph.states
    assert not copied or table.read.interval.width == 3 * bits
    for word, stored in zip(words, table.contents, strict=True):
        for flip in (0, *(1 << bit for bit in range(table.read.interval.width))):
            assert given_out(graph, stored ^ flip) == word


def test_without_checks_a_flipped_bit_comes_out():
    graph = lower(trace(Table([*range(16)])), checks_tables=False)
    assert given_out(graph, graph.states[0].contents[5] ^ 2) == 7
