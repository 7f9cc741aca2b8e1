"""Times Tilewise against its peers. Reports missed targets, and fails on an incorrect result."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import tilewise
from peers import chart, dense, fused, report, schedule
from peers.bandwidth_baseline import BandwidthBaseline
from peers.catalogue import CATALOGUE


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m peers", description=__doc__)
    parser.add_argument("bandwidth_baseline", type=Path, help="the stream loop's shared library")
    parser.add_argument("output_directory", type=Path, help="for results.json and the charts")
    parser.add_argument("only", nargs="?", default="", help="words that a case's name must contain")
    arguments = parser.parse_args()

    hardware = f"{tilewise.num_threads()} threads with {tilewise.instruction_set().upper()}"
    print(hardware, file=sys.stderr)
    results = schedule.run_cases(
        schedule.list_cases(BandwidthBaseline(arguments.bandwidth_baseline)), arguments.only
    )
    if tilewise.instruction_set() in ("avx2", "avx512"):
        results += schedule.run_cases_in_process(
            dense.list_avx2_cases, arguments.only, TILEWISE_ISA="avx2", ATEN_CPU_CAPABILITY="avx2"
        )
    results += schedule.run_cases_in_process(
        fused.list_jit_off_cases, arguments.only, TILEWISE_JIT="off"
    )
    latencies = schedule.check_latencies(arguments.only)
    if not results and not latencies:
        parser.error(f"no case with an installed peer matches {arguments.only!r}")

    print(*report.format_markdown(results, schedule.list_missing_peers(), latencies), sep="\n")
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    (arguments.output_directory / "results.json").write_text(json.dumps(list(map(asdict, results))))
    charts = [
        ("main", chart.MAIN_SIZE_NAMES, "speed.svg"),
        (CATALOGUE, chart.CATALOGUE_SIZE_NAMES, "catalogue.svg"),
    ]
    for section, size_names, file_name in charts:
        if arguments.only in ("", section):
            drawn = [result for result in results if result.section == section]
            chart.draw_chart(drawn, size_names, hardware, arguments.output_directory / file_name)


if __name__ == "__main__":
    main()
