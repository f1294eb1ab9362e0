"""Race widemargin against its peers, and print the results as Markdown tables."""

import argparse
import importlib.util
import statistics
import sys
from pathlib import Path

from benchmarks import race
from benchmarks.cases import CASES, FASHION_FILES, GENERATED, GPU_GOALS, STORED
from benchmarks.tables import print_table
from widemargin.estimators import devices

OURS, *PEERS = race.MODULES
ALLOWED_VIOLATION = 2e-3  # twice the default tol
ALLOWED_EXCESS = 1.0001  # times the lowest objective

Results = dict[str, dict[str, race.Result]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}")
    parser.add_argument(
        "--data", type=Path, help="the data folder; without it, cases are generated"
    )
    parser.add_argument("--skip", nargs="+", choices=PEERS, default=[], help="peers to leave out")
    parser.add_argument("--no-check", action="store_true", help="skip the optimality check")
    parser.add_argument("--device", default="cpu", help="cuda or cuda:N: time a GPU, without peers")
    arguments = parser.parse_args()
    has_images = arguments.data and all((arguments.data / it).exists() for it in FASHION_FILES)
    needs_images = f"fashion-60k needs --data, with {' and '.join(FASHION_FILES)}"
    if "fashion-60k" in arguments.cases and not has_images:
        parser.error(needs_images)
    if arguments.device != "cpu":
        arguments.skip = PEERS
        if not arguments.cases and not has_images:
            print(f"{needs_images}, so it is left out.", file=sys.stderr)
        arguments.cases = arguments.cases or (list(GPU_GOALS) if has_images else ["made-1m"])
    arguments.cases = arguments.cases or list(STORED if arguments.data else GENERATED)
    for case in arguments.cases:
        if case not in CASES:
            parser.error(f"there is no case {case!r}; choose from {', '.join(CASES)}")
        if case in STORED and not arguments.data:
            parser.error(f"case {case!r} needs --data")
        it = CASES[case]
        kernel = "linear" if "Linear" in it.estimator else it.parameters.get("kernel", "rbf")
        try:
            devices.check(arguments.device, kernel)
        except ValueError as error:
            parser.error(f"case {case!r}: {error}")
    return arguments


def print_times(results: Results, names: list[str], method: str) -> None:
    print(f"\n`{method}`, in milliseconds\n")
    rows, ratios = [], {"kernel": [], "linear": []}
    for case, result in results.items():
        times = {name: 1000 * getattr(result[name], method) for name in result}
        peers = [times[name] for name in times if name in (PEERS[0], PEERS[1])]
        ratio = min(peers) / times[OURS] if peers else None
        tuned = (
            min(times.get(PEERS[0], float("inf")), times[PEERS[2]]) if PEERS[2] in times else None
        )
        if ratio and CASES[case].n_queries > 1:
            ratios["linear" if result[OURS].objective else "kernel"].append(ratio)
        rows.append(
            [
                case,
                *(_number(times.get(name)) for name in names),
                f"**{ratio:.1f}x**" if ratio else "",
                f"{tuned / times[OURS]:.1f}x" if tuned else "",
            ]
        )
    print_table(["Case", *names, "Ratio", "To tuned"], rows)
    for kind, values in ratios.items():
        if values:
            mean = statistics.geometric_mean(values)
            print(f"\nGeometric mean of the {kind} cases, tiny ones aside: **{mean:.1f}x**")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_memory_and_optimality(results: Results, names: list[str]) -> None:
    print("\nPeak memory of `fit` in MB, and the violation or objective recomputed in float64\n")
    rows = [
        [case]
        + [
            ""
            if (it := result.get(name)) is None
            else f"{it.megabytes:,.0f}"
            + (f" / {it.optimality.violation:.1e}" if it.optimality else "")
            + (f" / {it.objective:.7g}" if it.objective else "")
            for name in names
        ]
        for case, result in results.items()
    ]
    print_table(["Case", *names], rows)


def main() -> int:
    arguments = parse_arguments()
    names = [OURS]
    for peer in PEERS:
        if peer not in arguments.skip:
            if importlib.util.find_spec(race.MODULES[peer].split(".")[0]):
                names.append(peer)
            else:
                print(f"{peer} is not installed, so it is left out.", file=sys.stderr)

    results: Results = {case: {} for case in arguments.cases}
    for case, result in results.items():
        for name in (name for name in names if race.takes_part(name, CASES[case])):
            options = {
                "checked": name == OURS and not arguments.no_check,
                "device": arguments.device,
            }
            result[name] = race.run(name, case, arguments.data, **options)
            print(f"{case}, {name}: {result[name].fit:.3g} s", file=sys.stderr)

    print_times(results, names, "fit")
    print_times(results, names, "predict")
    print_memory_and_optimality(results, names)
    if arguments.device != "cpu":
        for case in sorted(results.keys() & GPU_GOALS.keys()):
            print(f"\n{case}: {results[case][OURS].fit:.3g} s; the goal is {GPU_GOALS[case]:g} s")
    verdicts = {case: result[OURS].optimality for case, result in results.items()}
    wrong: dict[str, object] = {
        case: it for case, it in verdicts.items() if it and not it.holds(ALLOWED_VIOLATION)
    }
    for case, result in results.items():
        if (ours := result[OURS].objective) and ours > ALLOWED_EXCESS * min(
            it.objective for it in result.values()
        ):
            wrong[case] = f"objective {ours}"
    for case, verdict in wrong.items():
        print(f"\nNOT THE OPTIMUM, so the time does not count: {case}, {verdict}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
