"""Prints `N skipped`, then `N passed, N failed`, from the build event files of Bazel runs.

Cases are counted from each test program's XML report. A program that failed without a failed case,
or that was not built, counts as one failure, and so does each other step named with --failed-step.
A program that this machine cannot build, for want of nvcc, counts as one skipped. Tests that
run outside Bazel are counted from the XML reports named with --report.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_cases(report: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        if case.find("failure") is not None or case.find("error") is not None:
            counts["failed"] += 1
        elif case.find("skipped") is not None or case.get("status") == "notrun":
            counts["skipped"] += 1
            print(f"skipped: {case.get('classname')}.{case.get('name')}")
        else:
            counts["passed"] += 1
    return counts


def count_program(result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            counts += count_cases(Path(unquote(urlparse(output["uri"]).path)))
    if result.get("status") != "PASSED" and counts["failed"] == 0:
        counts["failed"] += 1
    return counts


def count_run(events: Path) -> Counter[str]:
    if not events.exists():
        return Counter(failed=1)
    counts: Counter[str] = Counter()
    succeeded = False
    for line in events.read_text().splitlines():
        event = json.loads(line)
        if "testResult" in event:
            counts += count_program(event["testResult"])
        if event.get("aborted", {}).get("reason") == "SKIPPED":
            label = event["id"].get("targetCompleted", {}).get("label", "")
            if label.endswith("_test"):
                counts["skipped"] += 1
                print(f"skipped: {label}")
        if "finished" in event:
            succeeded = event["finished"]["exitCode"]["name"] == "SUCCESS"
    if not succeeded and counts["failed"] == 0:
        counts["failed"] += 1
    return counts


def count_report(report: Path) -> Counter[str]:
    """A report that is missing or empty means that its tests did not run."""
    return (count_cases(report) if report.exists() else None) or Counter(failed=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", nargs="+", type=Path)
    parser.add_argument("--failed-step", action="append", default=[])
    parser.add_argument("--report", action="append", default=[], type=Path)
    arguments = parser.parse_args()
    counts = sum(map(count_run, arguments.events), Counter(failed=len(arguments.failed_step)))
    counts = sum(map(count_report, arguments.report), counts)
    for step in arguments.failed_step:
        print(f"failed: {step}")
    print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 0 if counts["passed"] > 0 and counts["failed"] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
