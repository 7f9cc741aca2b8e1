"""The results as Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from statistics import geometric_mean

from peers.catalogue import CATALOGUE
from peers.comparison import Result
from peers.fused import JIT_OFF, JIT_ON
from peers.optimizer_steps import FOREACH, FUSED
from peers.optimizers import OPTIMIZERS
from peers.pytorch_implementations import COMPILED, EAGER
from peers.targets import SEPARATE_SECTIONS, TargetStatus, check_targets

INITIALS = {"PyTorch": "P", "torch.compile": "C", "JAX": "J", "TensorFlow": "T", "NumPy": "N"}


def format_size(size: int) -> str:
    return f"2^{size.bit_length() - 1}" if size.bit_count() == 1 else f"{size:,}"


def format_name(result: Result) -> str:
    return f"{result.section}: {result.label}, {result.dtype}, {format_size(result.size)}"


def format_ratio(result: Result, ratio: float) -> str:
    text = f"{ratio:.2f}" if ratio < 2 else f"{ratio:.1f}"
    return f"**{text}**" if result.is_slower and ratio == result.ratio else text


def format_progress(result: Result) -> str:
    peers = ", ".join(f"{p} {r:.2f}" for p, r in sorted(result.ratios.items(), key=lambda p: p[1]))
    bandwidth = f", {result.bandwidth:.0%} of the bandwidth" if result.bandwidth else ""
    line = f"{format_name(result)}: {result.seconds * 1e6:.4g} us{bandwidth}; {peers}"
    incorrect = ", ".join(result.incorrect_libraries)
    return f"{line}; incorrect: {incorrect}" if incorrect else line


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"\n| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    yield from (f"| {' | '.join(row)} |" for row in rows)


def group_rows(
    results: Iterable[Result], key: Callable[[Result], str], format_cell: Callable[[Result], str]
) -> Iterator[list[str]]:
    return ([name, *map(format_cell, row)] for name, row in groupby(results, key))


def format_main_table(results: Sequence[Result]) -> Iterator[str]:
    def format_cell(result: Result) -> str:
        peer = INITIALS[result.peer]
        return f"{format_ratio(result, result.ratio)} {peer} ({result.bandwidth:.0%})"

    sizes = dict.fromkeys(format_size(r.size) if r.size <= 1 << 20 else "large" for r in results)
    yield from format_table(
        ["", *sizes], group_rows(results, lambda r: f"{r.label}, {r.dtype}", format_cell)
    )


def format_other_table(results: Sequence[Result]) -> Iterator[str]:
    def format_cell(result: Result) -> str:
        if len(result.ratios) == 1:
            return format_ratio(result, result.ratio)
        return " / ".join(f"{format_ratio(result, r)} {p}" for p, r in result.ratios.items())

    def list_rows() -> Iterator[list[str]]:
        for section, group in groupby(results, lambda result: result.section):
            section_results = list(group)
            dtypes = dict.fromkeys(result.dtype for result in section_results)
            sizes = dict.fromkeys(format_size(result.size) for result in section_results)
            groups = group_rows(section_results, lambda result: result.label, format_cell)
            ratios = "<br>".join(f"{label}: {'; '.join(row)}" for label, *row in groups)
            yield [section, "; ".join(dtypes), "; ".join(sizes), ratios]

    yield from format_table(["Case", "Dtypes", "Elements", "Ratios"], list_rows())


def format_optimizer_table(results: Sequence[Result]) -> Iterator[str]:
    forms = (EAGER, FOREACH, FUSED, COMPILED)

    def format_row(result: Result) -> list[str]:
        ratios = {form: format_ratio(result, ratio) for form, ratio in result.ratios.items()}
        bandwidth = f"{result.bandwidth:.0%}" if result.bandwidth else ""
        cells = [result.label, result.dtype, f"{result.seconds * 1e3:.3g}", bandwidth]
        return cells + [ratios.get(form, "") for form in forms]

    yield from format_table(["Step", "Dtype", "ms", "Bandwidth", *forms], map(format_row, results))


def format_formula_table(title: str, results: Sequence[Result]) -> Iterator[str]:
    columns = list(dict.fromkeys((result.dtype, result.size) for result in results))

    def format_row(label: str, row: Iterable[Result]) -> list[str]:
        cells = {(r.dtype, r.size): f"{format_ratio(r, r.ratio)} {INITIALS[r.peer]}" for r in row}
        return [label, *(cells.get(column, "") for column in columns)]

    rows = [format_row(*group) for group in groupby(results, lambda result: result.label)]
    means = (geometric_mean(r.ratio for r in results if (r.dtype, r.size) == c) for c in columns)
    yield from format_table(
        [title, *(f"{dtype}, {format_size(size)}" for dtype, size in columns)],
        [*rows, ["Geometric mean", *(f"{mean:.2f}" for mean in means)]],
    )


def format_markdown(
    results: Sequence[Result], missing: Sequence[str], latencies: Sequence[TargetStatus] = ()
) -> Iterator[str]:
    """The tables of docs/performance.md, then the status of each target."""
    if main := [result for result in results if result.section == "main"]:
        yield from format_main_table(main)
    if others := [r for r in results if r.section not in SEPARATE_SECTIONS]:
        yield from format_other_table(others)
    if steps := [result for result in results if result.section == OPTIMIZERS]:
        yield from format_optimizer_table(steps)
    titles = {JIT_ON: "With the JIT", JIT_OFF: "With the JIT off", CATALOGUE: "Operator"}
    for section, title in titles.items():
        if formulas := [result for result in results if result.section == section]:
            yield from format_formula_table(title, formulas)
    rows = (
        [target, measured, "met" if is_met else "**missed**"]
        for target, measured, is_met in (*check_targets(results), *latencies)
    )
    yield from format_table(["Target", "Measured", "Status"], rows)
    if missing:
        yield f"\nMissing, so not compared: {', '.join(missing)}"
