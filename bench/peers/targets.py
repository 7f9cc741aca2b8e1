"""The speed targets."""

from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from peers.catalogue import CATALOGUE
from peers.comparison import Result
from peers.fused import JIT_OFF, JIT_ON
from peers.language_model_loss import LOSS, PYTORCH_CHUNKED, UNCHUNKED
from peers.optimizer_steps import FUSED
from peers.optimizers import OPTIMIZERS
from peers.pytorch_implementations import COMPILED, EAGER
from peers.workloads import SIZES


class TargetStatus(NamedTuple):
    target: str
    measured: str
    is_met: bool


BANDWIDTH = "the bandwidth"
FASTEST = "the fastest form"
# The parts of a case's name, the minimum ratio, and what the case is compared with.
CaseTarget = tuple[tuple[str, ...], float, str]
OPTIMIZER_TARGETS: list[CaseTarget] = [
    (("AdamW", "unclipped", "bfloat16"), 2, FUSED),
    (("AdamW", "clipped", "bfloat16"), 2.5, FUSED),
    (("AdamW", "unclipped", "float32"), 0.97, FUSED),
    (("AdamW", "clipped", "float32"), 1.25, FUSED),
    (("unfused", "float32"), 0.9, BANDWIDTH),
    (("unfused", "bfloat16"), 0.9, BANDWIDTH),
    (("NAdam",), 3, EAGER),
    (("RAdam",), 3, EAGER),
    (("Adadelta",), 3, EAGER),
    (("AdamW", "300 small tensors"), 2, FASTEST),
    (("Adam", "sparse", "float32"), 8, FASTEST),
    (("Adagrad", "sparse", "float32"), 6, FASTEST),
]
LOSS_TARGETS: list[CaseTarget] = [
    (("cross_entropy",), 10, EAGER),
    (("cross_entropy",), 2, COMPILED),
    (("linear_cross_entropy",), 3, EAGER),
    (("linear_cross_entropy",), 3, PYTORCH_CHUNKED),
    (("linear_cross_entropy",), 1 / 1.4, UNCHUNKED),
]

# The sections that have a table or targets of their own.
SEPARATE_SECTIONS = ("main", OPTIMIZERS, JIT_ON, JIT_OFF, CATALOGUE)


def check_case_targets(
    targets: Sequence[CaseTarget], results: Sequence[Result]
) -> Iterator[TargetStatus]:
    for parts, minimum, baseline in targets:
        # A form has no ratio if its result was incorrect, and the target is then missed.
        ratios = [
            (case.ratios | {BANDWIDTH: case.bandwidth, FASTEST: case.ratio}).get(baseline) or 0
            for case in results
            if set(parts) <= {*case.label.split(", "), case.dtype}
        ]
        if ratios:
            target = f"{', '.join(parts)}: {minimum:.3g} against {baseline}"
            measured = "; ".join(f"{ratio:.2f}" for ratio in ratios)
            yield TargetStatus(target, measured, min(ratios) >= minimum)


def check_targets(results: Sequence[Result]) -> Iterator[TargetStatus]:
    """Omits the targets that have no results."""

    def check_mean(
        target: str, minimum: float, cases: Sequence[Result], peer: str | None = None
    ) -> Iterator[TargetStatus]:
        """The default `peer` is each case's fastest."""
        if ratios := [
            case.ratios[peer or case.peer] for case in cases if peer in (None, *case.ratios)
        ]:
            value = geometric_mean(ratios)
            yield TargetStatus(
                f"{target}: a geometric mean of {minimum}", f"{value:.2f}", value >= minimum
            )

    def check_minimum(target: str, cases: Sequence[Result]) -> Iterator[TargetStatus]:
        if cases:
            minimum = min(case.ratio for case in cases)
            below_count = sum(case.ratio < 0.95 for case in cases)
            measured = f"minimum {minimum:.2f}; {below_count} of {len(cases)} cases below"
            yield TargetStatus(f"{target}: no case below 0.95", measured, below_count == 0)

    def check_each(
        target: str, cases: Sequence[Result], predicate: Callable[[Result], bool]
    ) -> Iterator[TargetStatus]:
        if cases:
            count = sum(map(predicate, cases))
            yield TargetStatus(target, f"{count} of {len(cases)} cases", count == len(cases))

    def select_section(name: str) -> list[Result]:
        return [result for result in results if result.section == name]

    main = select_section("main")
    large = [case for case in main if case.size > 1 << 10]
    yield from check_mean("Main table from 2^16", 3.1, large)
    yield from check_each("Main table: no case below 0.95", main, lambda case: case.ratio >= 0.95)
    yield from check_each(
        "Allocating at 2^26: 3",
        [case for case in select_section("allocating") if case.size == 1 << 26],
        lambda case: case.ratio >= 3,
    )
    many_tensors = [case for case in select_section("Ftrl.step") if "200" in case.label]
    yield from check_each(
        "The step over 200 tensors: 2", many_tensors, lambda case: case.ratio >= 2
    )
    yield from check_each("Sparse FTRL: 5", select_section("sparse"), lambda case: case.ratio >= 5)
    others = [case for case in results if case.section not in (*SEPARATE_SECTIONS, LOSS)]
    yield from check_each("Other cases: none slower", others, lambda case: not case.is_slower)
    yield from check_case_targets(OPTIMIZER_TARGETS, select_section(OPTIMIZERS))
    yield from check_mean("Formulas against the fastest peer", 2, select_section(JIT_ON))
    yield from check_minimum("Formulas", select_section(JIT_ON))
    yield from check_mean(f"Formulas with the JIT off against {EAGER}", 2, select_section(JIT_OFF))
    operators = [case for case in select_section(CATALOGUE) if case.size >= SIZES[1]]
    yield from check_mean(f"The catalogue from 2^20 against {EAGER}", 3, operators, EAGER)
    yield from check_mean("The catalogue from 2^20 against the fastest peer", 2, operators)
    yield from check_minimum("The catalogue from 2^20", operators)
    yield from check_case_targets(LOSS_TARGETS, select_section(LOSS))
