"""Plots as pictures for a report."""

import base64
import io
from collections.abc import Iterable, Sequence

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.figure import Figure


def add_legend(figure: Figure, lines: Iterable[Artist], names: Sequence[str], columns: int) -> None:
    """Below the plots. Names are the user's text, so a `$` or a leading `_` means nothing."""
    legend = figure.legend(
        lines, [""] * len(names), loc="outside lower center", ncols=columns, frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def svg_url(figure: Figure) -> str:
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "hw-flow"}):  # or its ids are random
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
