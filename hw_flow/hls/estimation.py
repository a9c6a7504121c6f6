"""What a schedule takes on its family, without running any tool."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from hw_flow.hls.broadcasts import BROADCAST_STAGES, MOST_NEAR_LANES, broadcasts
from hw_flow.hls.costs import carry_bits, input_bits, live_bits, table_columns
from hw_flow.hls.gates import Netlist
from hw_flow.hls.graph import Carried, Value, interval_of
from hw_flow.hls.mapping import gate_luts
from hw_flow.hls.scheduling import Schedule
from hw_flow.hls.storage import plan_queue, plan_storage, plan_turn_queue
from hw_flow.streams import QueueShape
from hw_flow.targets import Cost, Resources, correction, costs

_PORTS = "Ports"
_InLanes = dict[tuple[Value, int | None], range]


def estimate(schedule: Schedule, follower: Schedule | None = None) -> dict[str, Resources]:
    parts = cost_by_part(schedule)
    if follower:
        for name, cost in cost_by_part(follower).items():
            parts[name] = parts.get(name, Cost()) + cost
        parts[_PORTS] += _turn_queue(schedule, follower)
    return {name: cost.on(schedule.family) for name, cost in parts.items()}


def cost_by_part(schedule: Schedule) -> dict[str, Cost]:
    """Operations, pipeline registers and state, by the class they come from, and the ports."""
    live = live_bits(schedule.graph)
    netlist = Netlist(schedule)
    in_lanes = _stages_in_lanes(schedule)
    absorbed = set(_without_own_chain(schedule))
    parts = defaultdict[str, Cost](Cost)
    for node, stages in _stages_of_use(schedule, in_lanes).items():
        cost = Cost() if node in absorbed else _operation(node, live[node], netlist)
        for earlier, later in itertools.pairwise(stages):
            cost += _registers(netlist.stored_bits(node, live[node]), later - earlier)
        parts[_part(node)] += cost
    for (node, role), count in gate_luts(schedule, netlist, live).items():
        parts[_part(node)] += count * costs.mapped_lut(role)
    for (value, _), copies in in_lanes.items():
        parts[_part(value)] += costs.registers(live[value].bit_count() * len(copies))
    for state, cost in _states(schedule, netlist):
        parts[_part(state.read)] += cost
    parts[_PORTS] += costs.registers(schedule.stages)
    if "cuts" not in schedule.graph.outputs:
        parts[_PORTS] += _queue(schedule)
    return parts


def _operation(node: Value, live: int, netlist: Netlist) -> Cost:
    """Arithmetic and tables. `live` is the mask of the node's bits that are used."""
    passed_bits = len(netlist.passed[node])
    if not live >> passed_bits:
        return Cost()
    match node.op:
        case "add" | "sub" | "lt" if not carry_bits(node, live):
            return live.bit_count() * costs.mapped_lut("register")
        case "add" | "sub":
            bits = range(passed_bits, carry_bits(node, live))
            takes_product = node.op == "add" and any(map(_is_product, node.sources))
            adder = costs.adder_behind_multiplier if takes_product else costs.adder
            return adder(len(bits), netlist.overlap(node, bits)) if bits else Cost()
        case "lt":
            return costs.comparison(carry_bits(node, live), input_bits(node))
        case "eq" | "parity":
            return costs.gate(input_bits(node))
        case "majority":
            return live.bit_count() * costs.gate(3)
        case "mul":
            return costs.multiplier(*(interval_of(each).signed_width for each in node.operands))
        case "pick" if (options := len(node.operands) - 1) > 2:
            columns = {column for bit, column in enumerate(table_columns(node)) if live >> bit & 1}
            return len(columns - {0, (1 << options) - 1}) * costs.truth_table(options)
    return Cost()


def _without_own_chain(schedule: Schedule) -> Iterator[Value]:
    """The sums and comparisons for which synthesis needs no carry chain of their own."""
    nodes, stage_of = schedule.graph.nodes, schedule.stage_of
    subtracted = {
        (stage_of[node], *sorted(source.index for source in node.sources))
        for node in nodes
        if node.op == "sub" and len(node.sources) == 2
    }
    for node in nodes:
        match node.op, node.operands:
            case "add", [Value(op="add") as total, int(1)] if stage_of[total] == stage_of[node]:
                yield node  # it is the carry into the other
            case "sub", [int(ones), Value() as value] if (ones + 1).bit_count() == 1:
                if value.interval.width <= ones.bit_length() + 1:
                    yield node  # it only inverts bits
            case "lt", [Value() as left, Value() as right]:
                if (stage_of[node], *sorted((left.index, right.index))) in subtracted:
                    yield node  # it is the sign of their difference


def _is_product(value: Value) -> bool:
    return _is_product(value.sources[0]) if value.op == "within" else value.op == "mul"


def _part(node: Value) -> str:
    return _PORTS if node.op == "port" else node.section.partition(".")[0] or _PORTS


def _stages_in_lanes(schedule: Schedule) -> _InLanes:
    """For a value that many lanes use, and a lane: the stages in which it has a copy of its own."""
    stages = defaultdict[tuple[Value, int | None], list[int]](list)
    for value, user in broadcasts(schedule.graph):
        stages[value, user.lane].append(schedule.stage_of[user])
    return {
        (value, lane): range(min(used), max(used) + 1)
        for (value, lane), used in stages.items()
        if min(used) > schedule.stage_of[value]
    }


def _stages_of_use(schedule: Schedule, in_lanes: _InLanes) -> dict[Value, list[int]]:
    """For each value, the stage that makes it and those that read it, in order."""
    graph, stage_of = schedule.graph, schedule.stage_of
    stages = {node: {stage_of[node] - (node.op == "port")} for node in graph.nodes}
    users: list[Value | Carried] = [*graph.nodes, *graph.states]
    for user in users:
        for value in user.sources:
            copied = in_lanes.get((value, user.lane))
            stages[value].add(copied.start - 1 if copied else stage_of[user])
    for output in graph.outputs.values():
        if isinstance(output, Value):
            stages[output].add(schedule.stages - 1)
    return {node: sorted(used) for node, used in stages.items()}


def _registers(bits: int, stages: int) -> Cost:
    return costs.registers(bits * stages) + costs.shift_register(bits, stages)


def _states(schedule: Schedule, netlist: Netlist) -> Iterator[tuple[Carried, Cost]]:
    counters: set[tuple] = set()  # as in the circuit, states share equal counters
    lanes = {state.lane for state in schedule.graph.states} - {None}

    def gate(state: Carried, stage: int) -> tuple:
        """What tells apart the signals that move state. Lanes that lie apart have their own."""
        enable = state.enable if isinstance(state.enable, Value) else None
        first = 0 if enable is None else schedule.stage_of[enable]
        is_own = len(lanes) > MOST_NEAR_LANES and stage >= first + BROADCAST_STAGES
        return id(enable), stage, state.lane if is_own else None

    for state in schedule.graph.states:
        plan, bits = plan_storage(state, schedule), state.read.interval.width
        if state.words:
            fixed = bool(state.contents)
            yield (
                state,
                correction.ram(state.words, bits, block=True, preloaded=fixed, single_row=True),
            )
            continue
        writes, reads = (gate(state, schedule.stage_of[end]) for end in (state, state.read))
        cost, addresses = _registers(bits - netlist.zeros[state.read], plan.flip_flop_steps), set()
        if plan.memories:
            memory = correction.ram(plan.memory_words, bits, block=True, single_row=True)
            cost += plan.memories * (memory + costs.registers(bits))
            addresses.add((writes, 0, plan.memory_words))
        if plan.ring_steps:
            cost += correction.ram(plan.ring_words, bits, block=False) + costs.registers(-bits)
            ahead = plan.ring_steps % plan.ring_words
            addresses |= {(writes, ahead, plan.ring_words), (reads, 0, plan.ring_words)}
        yield state, sum((costs.counter(words) for *_, words in addresses - counters), cost)
        counters |= addresses


def _queue(schedule: Schedule) -> Cost:
    (words, block), bits = plan_queue(schedule), sum(schedule.graph.output_bits.values())
    memory = correction.ram(words, bits, block=block, single_row=True)
    return memory + 3 * costs.counter(words) + costs.registers(bits + 4)


def _turn_queue(leader: Schedule, follower: Schedule) -> Cost:
    depth, words = plan_turn_queue(leader), follower.graph.words
    beats = correction.ram(
        depth, follower.graph.ports[0].interval.width, block=True, single_row=True
    )
    turns = costs.logic(5 * words + 8, 3 * words + 8, 3 * words + 4)
    return beats + QueueShape(words - 1, depth - 1).cost + 3 * costs.counter(depth) + turns
