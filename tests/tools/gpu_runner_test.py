"""The runner of the hardware check, on steps that fail, crash, hang or print without end."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tools.gpu import check, job, tune
from tools.gpu.kit import Kit
from tools.gpu.results import Results
from tools.gpu.runner import Step, run_steps
from tools.gpu.steps.libraries import loaded_libraries, strays

MIB = 1 << 20
SAY = 'echo \'record: {"kind": "said"}\''


def shell(name, script, limit=60, **options):
    return Step(name, ["sh", "-c", script], limit, **options)


def read(out, command="check"):
    lines = (out / f"{command}.jsonl").read_text().splitlines()
    records = [json.loads(line, parse_constant=pytest.fail) for line in lines]
    verdicts = {r["step"]: r for r in records if r["kind"] == "verdict"}
    return verdicts, [r for r in records if r["kind"] != "verdict"]


def run(folder, steps, out_of_time=lambda: False, command="check"):
    out = folder / "out"
    results = Results(out, command, command, steps, lambda _: [])
    run_steps(
        steps,
        out_of_time=out_of_time,
        lanes=2,
        work=folder,
        environment=os.environ | {"WORK": str(folder)},
        report=results.add,
    )
    return read(out, command)


def words(verdicts):
    return {name: verdict["verdict"] for name, verdict in verdicts.items()}


def ends(pid):
    for _ in range(500):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_it_goes_on_after_every_kind_of_failure_and_keeps_what_each_step_found(tmp_path):
    verdicts, records = run(
        tmp_path,
        [
            shell("fails", f"{SAY}; echo the cause; exit 3"),
            shell("crashes", f"{SAY}; kill -KILL $$"),
            shell("hangs", f"{SAY}; trap '' TERM; sleep 600 & echo $! >$WORK/child; wait", 2),
            Step("is missing", [tmp_path / "nothing"], 60),
            shell("checks nothing", "echo no GPU is usable", fails_on="no GPU"),
            shell("gives up", "echo no such library; exit 77"),
            shell("is known not to run", "exit 1", obstacle="no card"),
            shell("depends", "exit 0", needs=["fails"]),
            shell("passes", SAY),
        ],
    )
    assert words(verdicts) == {
        "fails": "failed",
        "crashes": "crashed",
        "hangs": "hung",
        "is missing": "failed",
        "checks nothing": "failed",
        "gives up": "not run",
        "is known not to run": "not run",
        "depends": "not run",
        "passes": "passed",
    }
    assert [record["step"] for record in records] == ["fails", "crashes", "hangs", "passes"]
    assert verdicts["fails"]["reason"] == "status 3: the cause"
    assert verdicts["gives up"]["reason"] == "no such library"
    assert ends(int((tmp_path / "child").read_text()))


def test_results_are_saved_after_each_step(tmp_path):
    copy = "cp -r $WORK/out $WORK/then"
    run(tmp_path, [shell("first", f"{SAY}; echo its log"), shell("second", copy)])
    verdicts, records = read(tmp_path / "then")
    assert (words(verdicts), len(records)) == ({"first": "passed"}, 1)
    text = (tmp_path / "then/check.txt").read_text()
    assert "\nits log\n" in text and ["pending", "second"] in map(str.split, text.splitlines())


def test_when_the_time_runs_out_the_rest_is_recorded_as_cut(tmp_path):
    steps = [
        shell("done", "exit 0"),
        shell("under way", f"{SAY}; touch $WORK/late; sleep 600"),
        shell("next", "touch $WORK/started"),
    ]
    verdicts, records = run(tmp_path, steps, out_of_time=(tmp_path / "late").exists)
    assert words(verdicts) == {"done": "passed", "under way": "cut", "next": "cut"}
    assert len(records) == 1 and not (tmp_path / "started").exists()


def test_only_steps_that_time_nothing_run_side_by_side(tmp_path):
    def meets(own, other):
        wait = f"until [ -e {other} ]; do sleep 0.01; done; sleep 0.2"
        return shell(own, f"cd $WORK; touch {own}; {wait}; touch {own}-done", 20, shares=True)

    steps = [
        meets("a", "b"),
        meets("b", "a"),
        shell("timed", "cd $WORK; ls a-done b-done && sleep 0.2 && touch timed-done"),
        shell("after", "cd $WORK; ls timed-done && sleep 0.2 && touch after-done", shares=True),
        shell("needing", "ls $WORK/after-done", shares=True, needs=["after"]),
    ]
    assert set(words(run(tmp_path, steps)[0]).values()) == {"passed"}


def test_three_commands_that_print_too_much_leave_few_and_small_files(tmp_path):
    line = "record: " + json.dumps({"kind": "long", "text": "x" * 10_000})
    flood = (
        f"echo the start; yes '{line}' | head -n 300; head -c {20 * MIB} /dev/zero; echo the end"
    )
    large = tmp_path / "large.json"
    large.write_bytes(bytes(17 * MIB))
    steps = [shell(f"flood {i}", flood, keeps=large if i == 0 else None) for i in range(5)]
    for command in ("check", "tune", "job"):
        verdicts, records = run(tmp_path, steps, command=command)
    assert set(words(verdicts).values()) == {"passed"}
    assert len(records) > 500
    assert len(records) + sum(verdict["dropped_records"] for verdict in verdicts.values()) == 1500
    text = (tmp_path / "out/job.txt").read_text()
    assert text.count("\nthe start\n") == text.count("\0the end\n") == 5
    sizes = [file.stat().st_size for file in (tmp_path / "out").iterdir()]
    assert len(sizes) == 7 and max(sizes) < 16 * MIB and sum(sizes) < 64 * MIB


def test_what_is_no_record_stays_in_the_log_and_a_nan_becomes_text(tmp_path):
    lines = ['record: {"kind": "a", "error": NaN}', 'record: {"kind": "torn', "record: 7", "\\377"]
    _, records = run(tmp_path, [Step("odd", ["printf", "\n".join(lines)], 60)])
    assert records == [{"step": "odd", "kind": "a", "error": "NaN"}]
    assert '\nrecord: {"kind": "torn\nrecord: 7\n\ufffd' in (tmp_path / "out/check.txt").read_text()


def test_a_signal_stops_the_command_and_its_step_and_saves(tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(f"#!/bin/sh\necho so far\necho $$ >{tmp_path}/pid\nkill $PPID\nexec sleep 600\n")
    smi.chmod(0o755)
    flags = ["--only", "nvidia-smi", "--out", tmp_path / "out"]
    result = subprocess.run(
        [sys.executable, "-m", "tools.gpu.run", "check", *flags],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        timeout=20,
    )
    assert result.returncode == 1
    assert words(read(tmp_path / "out")[0]) == {"nvidia-smi": "cut"}
    assert "so far" in (tmp_path / "out/check.txt").read_text()
    assert ends(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("command", [check, tune, job])
def test_a_real_run_has_the_steps_of_a_rehearsal_and_sets_no_library_path(
    tmp_path, monkeypatch, command
):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    real, rehearsal = (Kit(rehearse, tmp_path, tmp_path, None) for rehearse in (False, True))
    steps = command.steps(real)
    names = [step.name for step in steps]
    assert names == [step.name for step in command.steps(rehearsal)]
    assert len(set(names)) == len(names)
    for index, step in enumerate(steps):
        assert set(step.needs) <= set(names[:index])
        assert "LD_LIBRARY_PATH" not in {**real.environment(), **step.environment}
        assert "simulat" not in f"{step.obstacle} {step.command[0]}"


def test_a_library_that_only_the_system_has_is_named(tmp_path):
    pip = tmp_path / "nvidia/cu13/lib"
    pip.mkdir(parents=True)
    for name in ("libnvrtc.so.13", "libnvrtc-builtins.so.13.0"):
        (pip / name).touch()
    stray = tmp_path / "toolkit/libnvrtc-builtins.so.13.0"
    paths = [pip / "../lib/libnvrtc.so.13", stray, tmp_path / "driver/libcuda.so.1"]
    trace = "".join(f"     12:\tcalling init: {path}\n     12:\t\n" for path in paths)
    assert strays(loaded_libraries(trace), tmp_path / "nvidia") == [stray]


def test_a_step_that_failed_gives_no_ratio():
    def rate(step, what, per_second):
        return {"step": step, "kind": "rate", "what": what, "per_second": per_second}

    records = [rate("speed vit", "from the GPU", 300), rate("PyTorch speed vit", "compiled", 200)]
    for verdict, has_ratio in ("passed", True), ("failed", False):
        judged = [*records, {"step": "speed vit", "kind": "verdict", "verdict": verdict}]
        assert any("1.50 times" in line for line in job.conclude(judged)) == has_ratio
