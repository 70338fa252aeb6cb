"""Runs hardware_test, and records each test. A run in which none passed is a failure."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tools.gpu.kit import TESTS
from tools.gpu.records import record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", required=True)
    parser.add_argument("--to", type=Path, required=True)
    arguments = parser.parse_args()
    flags = [f"--gtest_filter={arguments.filter}", f"--gtest_output=json:{arguments.to}"]
    status = subprocess.run([TESTS, *flags]).returncode
    if not arguments.to.exists():
        sys.exit(f"hardware_test ended with status {status}, before its report")
    verdicts = []
    for suite in json.loads(arguments.to.read_text())["testsuites"]:
        for test in suite["testsuite"]:
            failures = [each["failure"][:2000] for each in test.get("failures", [])]
            skipped = test["result"] != "COMPLETED"
            verdicts.append("failed" if failures else "skipped" if skipped else "passed")
            name = f"{suite['name']}.{test['name']}"
            record(
                "test", name=name, result=verdicts[-1], time=test["time"], failures=failures[:20]
            )
    counts = ", ".join(f"{verdicts.count(v)} {v}" for v in ("passed", "failed", "skipped"))
    print(counts)
    sys.exit(0 if status == 0 and "passed" in verdicts else 1)


if __name__ == "__main__":
    main()
