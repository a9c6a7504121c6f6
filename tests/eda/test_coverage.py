import numpy as np
import pytest

from hw_flow.eda.coverage import covered_share, line_counts, uncovered_lines
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import Stalls, simulate

VERILOG = """\
// From a test. Is this ? a choice?
module top (input wire clk, input wire rst, input wire [7:0] s_axis_tdata, input wire s_axis_tvalid,
    input wire m_axis_tready, output wire s_axis_tready, output wire m_axis_tvalid,
    output wire [7:0] m_axis_tdata);
  reg [7:0] rom [0:1];
  initial begin
    rom[0] = 8'd1; rom[1] = 8'd2;
  end
  reg was_reset, never;
  reg [7:0] word;
  assign {s_axis_tready, m_axis_tvalid} = {m_axis_tready, s_axis_tvalid};
  assign m_axis_tdata = (s_axis_tvalid & s_axis_tdata[0]) ? word :
      ((s_axis_tdata == (8'd2 + 8'd4)) ? {7'd0, never} : (1'b1 ? 8'd0 : 8'd1));
  always @* begin
    word = rom[s_axis_tdata[1]];
  end
  always @(posedge clk) begin
    was_reset <= 1'b1;
    if (!was_reset) begin
      never <= 1'b1;
    end
  end
endmodule
"""
ODD, SIX, AT_POWER_UP = 12, 13, [19, 20]


@pytest.fixture
def run(tmp_path):
    def run(*beats, seed=0):
        rtl = Rtl("top", Rtl.of("top", VERILOG.encode()).verilog, coverage=tmp_path)
        simulate(rtl, np.array(beats, np.uint8)[:, None], len(beats), stalls=Stalls(seed=seed))
        return list(tmp_path.iterdir())

    return run


def test_a_choice_counts_once_it_has_gone_both_ways_in_any_of_the_runs(run):
    assert uncovered_lines(run(2, 4)) == [ODD, SIX, *AT_POWER_UP]
    assert uncovered_lines(run(3)) == [SIX, *AT_POWER_UP]
    assert covered_share(run(6)) == 4 / 6


def test_neither_roms_nor_plain_wiring_nor_the_power_up_state_raise_the_share(run):
    *_, files = (run(3, 6, seed=seed) for seed in range(8))
    assert list(line_counts(files)) == [ODD, SIX, 17, 18, *AT_POWER_UP]
    assert uncovered_lines(files) == AT_POWER_UP
