"""Charts of each case's speed beside its fastest peer."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from peers.comparison import Result

# The legend's entry for each size of a case, in schedule order.
MAIN_SIZE_NAMES = ("$2^{10}$", "$2^{16}$", "$2^{20}$", "$2^{26}$ (FTRL: $2^{25}$)")
CATALOGUE_SIZE_NAMES = ("$2^{12}$", "$2^{20}$", "$2^{25}$")
MARKERS = ("o", "s", "^", "D")


def draw_chart(
    results: Sequence[Result], size_names: Sequence[str], hardware: str, path: Path
) -> None:
    """`results` must be a complete section, in schedule order."""
    labels = list(dict.fromkeys(result.label for result in results))
    dtypes = list(dict.fromkeys(result.dtype for result in results))
    figure = Figure(figsize=(9, max(3.6, 0.2 * len(labels))), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharex=True, sharey=True)
    for axes, dtype in zip(panels, dtypes, strict=True):
        ratios = [result.ratio for result in results if result.dtype == dtype]
        for i, name in enumerate(size_names):
            axes.plot(ratios[i :: len(size_names)], labels, MARKERS[i], alpha=0.8, label=name)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=dtype, xscale="log", ylim=(len(labels) - 0.5, -0.5))
        ticks = [0.5, 1, 2, 4, 8, 16]
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", title="Elements")
    figure.supxlabel(f"Times the speed of the fastest peer, on {hardware}", fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tilewise"}):
        figure.savefig(path, metadata={"Date": None})
