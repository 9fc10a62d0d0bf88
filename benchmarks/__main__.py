"""Run benchmarks. The name ``quick`` runs the README's, and ``tables`` writes the stored figures into the manual."""

import argparse
import sys
from collections.abc import Collection
from pathlib import Path

from benchmarks import tables
from benchmarks.harness import Results
from benchmarks.runner import JOBS, run

PAGES = [Path(__file__).resolve().parents[1] / "docs" / name for name in ("benchmarks.md", "drift.md")]
QUICK_QUALITY = ["events", "real-rare-event", "real-lightgbm", "recall-clustered"]
QUICK_SPEED = ["history-windows", "speed-fit", "speed-smote", "speed-metrics"]
QUICK_SHARE = 0.15
"""Of the rows. At full size, three turns of the peers alone take twenty minutes."""


def publish(shrink: float) -> None:
    results = Results(shrink)
    stored = results.load()
    if not stored:
        sys.exit("There are no figures yet. Run `python -m benchmarks` first.")
    for source in PAGES:
        page = source
        if shrink != 1:
            page = results.folder / source.name  # A shrunken run's figures never reach the manual.
        page.write_text(tables.fill_page(source.read_text(encoding="utf-8"), tables.markdown(stored)), encoding="utf-8")
        print(f"Wrote {page}")
    if missing := [name for name in JOBS if name not in stored]:
        print("Not measured:", *missing)


def measure(names: Collection[str], shrink: float, options: argparse.Namespace) -> list[str]:
    """Run these jobs and sections, and print their tables. Returns the names of the jobs that failed."""
    jobs = [job for job in JOBS.values() if job.name in names or job.section in names]
    failed = run(jobs, shrink, options.repeats, options.patience)
    stored = Results(shrink).load()
    fresh = {job.name: stored[job.name] for job in jobs if job.name in stored}
    print("", *tables.markdown(fresh).values(), "", sep="\n\n")
    return failed


def main() -> None:
    sections = list(dict.fromkeys(job.section for job in JOBS.values()))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"Jobs: {' '.join(JOBS)}")
    parser.add_argument("names", nargs="*", help=f"single jobs, or sections: {' '.join(sections)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="timed turns of each job (default: 3)")
    parser.add_argument("--shrink", type=float, default=1, metavar="F", help="use this share of the rows, as a trial")
    parser.add_argument("--patience", type=float, default=600, metavar="S", help="stop a slow sampler after S seconds")
    options = parser.parse_args()
    if options.repeats < 1 or not 0 < options.shrink <= 1:
        parser.error("--repeats must be 1 or more, and --shrink above 0 and at most 1")
    if options.names == ["tables"]:
        publish(options.shrink)
        return
    if options.names == ["quick"]:
        failed = measure(QUICK_QUALITY, options.shrink, options)
        failed += measure(QUICK_SPEED, options.shrink * QUICK_SHARE, options)
    elif unknown := set(options.names) - {*sections, *JOBS}:
        parser.error(f"no such section or job: {' '.join(sorted(unknown))}. --help lists them")
    else:
        failed = measure(options.names or sections, options.shrink, options)
    if failed:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
