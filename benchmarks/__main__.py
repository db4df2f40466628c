"""Print a table that compares each code path with its baseline. Exits with 1 if any outputs disagree."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import classification, decoding, finetuning, model_free, scoring
from benchmarks.inputs import BLENDER, MODELS, BenchmarkInputs
from benchmarks.timing import (
    Comparison,
    call_in_subprocess,
    measure_peak_flops,
    print_table,
    silence_transformers,
)
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.provenance import describe_hardware

Benchmark = Callable[[BenchmarkInputs], Iterator[Comparison]]

COLUMNS = ["Path", "Case", "Precision", "Ours, /s", "Baseline, /s (batch)", "Ratio"]
COLUMNS += ["Peak GB, ours / baseline", "Of product rate", "Agreement, or time"]


def main() -> int:
    """Run the benchmarks that the command line selects.

    Returns:
        The exit status: 0 if all outputs agree with their baselines, otherwise 1.
    """
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    chatbot_names = [*MODELS, BLENDER]
    other_benchmarks: dict[str, Benchmark] = {
        "finetuning": finetuning.compare_finetuning,
        "scoring": scoring.compare_scoring,
        **{
            task: partial(classification.compare_classifier, task=task) for task in classification.CLASSIFIERS
        },
        "certified": classification.compare_certified,
        "judge": classification.compare_judge,
        "light": model_free.time_model_free_paths,
    }
    part_names = ", ".join([*chatbot_names, *other_benchmarks])
    parser.add_argument("parts", nargs="*", help=f"by default all of: {part_names}")
    parser.add_argument(
        "--data", type=Path, help="a local copy of the corpora; by default they are downloaded"
    )
    parser.add_argument(
        "--large", type=int, default=2000, help="prompts in the largest decoding case; 0 skips it"
    )
    parser.add_argument(
        "--brief", action="store_true", help="skip the single-prompt, long-prompt and 3-prefix decoding cases"
    )
    arguments = parser.parse_args()
    compare_decoding = partial(decoding.compare_decoding, large_count=arguments.large, brief=arguments.brief)
    benchmarks: dict[str, Benchmark] = {
        **{name: partial(compare_decoding, model_name=name) for name in chatbot_names},
        **other_benchmarks,
    }
    if unknown_parts := set(arguments.parts) - set(benchmarks):
        parser.error(f"unknown parts: {', '.join(unknown_parts)}; choose from {part_names}")

    silence_transformers()
    peak_flops = call_in_subprocess(measure_peak_flops)
    print(describe_hardware())
    for precision, flops in peak_flops.items():
        print(f"{precision} products: {flops / 1e9:,.0f} GFLOP/s")
    print()
    agreements: list[bool] = []

    def generate_rows(inputs: BenchmarkInputs) -> Iterator[list[str]]:
        for name in arguments.parts or benchmarks:
            for comparison in benchmarks[name](inputs):
                agreements.append(comparison.outputs_agree)
                yield _format_row(comparison, peak_flops)

    with TemporaryDirectory() as directory:
        print_table(COLUMNS, generate_rows(BenchmarkInputs(DataSource(arguments.data), Path(directory))))
    return 0 if all(agreements) else 1


def _format_row(comparison: Comparison, peak_flops: dict[str, float]) -> list[str]:
    library, baseline = comparison.library, comparison.baseline
    if baseline is None:
        return [comparison.path, comparison.case, *[""] * 6, comparison.agreement]
    return [
        comparison.path,
        comparison.case,
        comparison.precision,
        f"{library.throughput:,.2f}",
        f"{baseline.throughput:,.2f}" + (f" ({baseline.batch_size})" if baseline.batch_size else ""),
        f"**{library.throughput / baseline.throughput:.1f}x**",
        f"{library.peak_memory_gb:.1f} / {baseline.peak_memory_gb:.1f}",
        f"{library.flop_count / library.seconds / peak_flops[comparison.precision]:.0%}",
        comparison.agreement + ("" if comparison.outputs_agree else " (DISAGREES)"),
    ]


if __name__ == "__main__":
    raise SystemExit(main())
