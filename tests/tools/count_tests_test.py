import json
import subprocess
import sys

import pytest

PASS = '<testcase name="a"/>'
SKIP = '<testcase name="b"><skipped/></testcase>'
FAIL = '<testcase name="c"><failure/></testcase>'


@pytest.mark.parametrize(
    ("cases", "status", "build", "flags", "line", "code"),
    [
        (PASS * 2 + SKIP, "PASSED", "SUCCESS", [], "1 skipped\n2 passed, 0 failed", 0),
        (PASS + FAIL * 2, "FAILED", "TESTS_FAILED", [], "0 skipped\n1 passed, 2 failed", 1),
        # A leak is found after the report has been written.
        (PASS, "FAILED", "TESTS_FAILED", [], "0 skipped\n1 passed, 1 failed", 1),
        (PASS, "PASSED", "BUILD_FAILURE", [], "0 skipped\n1 passed, 1 failed", 1),
        (PASS, "PASSED", "SUCCESS", ["--failed-step=lint"], "0 skipped\n1 passed, 1 failed", 1),
        ("", "PASSED", "SUCCESS", [], "0 skipped\n0 passed, 0 failed", 1),
    ],
)
def test_the_last_line_counts_what_ran(tmp_path, cases, status, build, flags, line, code):
    report = tmp_path / "a report.xml"
    report.write_text(f"<testsuite>{cases}</testsuite>")
    outputs = [{"name": "test.xml", "uri": report.as_uri()}]
    events = [
        {"testResult": {"status": status, "testActionOutput": outputs}},
        {"finished": {"exitCode": {"name": build}}},
    ]
    (tmp_path / "events").write_text("\n".join(map(json.dumps, events)))
    command = [sys.executable, "tools/count_tests.py", tmp_path / "events", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert ("\n".join(result.stdout.splitlines()[-2:]), result.returncode) == (line, code)


@pytest.mark.parametrize(
    ("cases", "line"),
    [
        (PASS * 2 + SKIP, "1 skipped\n2 passed, 0 failed"),
        (PASS + FAIL, "0 skipped\n1 passed, 1 failed"),
        ("", "0 skipped\n0 passed, 1 failed"),
        (None, "0 skipped\n0 passed, 1 failed"),
    ],
)
def test_a_report_from_outside_bazel_is_counted(tmp_path, cases, line):
    report, events = tmp_path / "report.xml", tmp_path / "events"
    if cases is not None:
        report.write_text(f"<testsuite>{cases}</testsuite>")
    events.write_text(json.dumps({"finished": {"exitCode": {"name": "SUCCESS"}}}))
    command = [sys.executable, "tools/count_tests.py", events, "--report", report]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "\n".join(result.stdout.splitlines()[-2:]) == line
    assert result.returncode == (0 if line.endswith(" 0 failed") else 1)
