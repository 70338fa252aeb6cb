"""Several processes write one folder, and it ends as a single process's does."""

import itertools
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.job import harness as h


@pytest.fixture(autouse=True)
def single(in_a_new_folder):
    h.make_photos(10)
    h.write("photos/004b.jpg", b"")
    h.extract("photos", out="single")
    return h.contents("single")


def mpirun(count, *arguments, status=0):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(count)]
    return h.run([*launcher, "--mca", "pml", "ob1", "--mca", "btl", "self,sm", *arguments], status)


@contextmanager
def stopped_job(*flags):
    """A job that has stored or joined its plan, and stands still before it commits a row."""
    h.extract("photos", "--shard=0/100")
    arguments = h.command("photos", *flags)
    with subprocess.Popen(arguments, env=h.with_fault("stop", 1)) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("count", [2, 3, 13])
def test_shards_in_any_order_give_a_single_process_s_folder(single, count):
    rows = []
    for index in reversed(range(count)):
        assert h.is_complete() == (sum(rows) == 10)
        rows.append(h.computed(h.extract("photos", f"--shard={index}/{count}", "--overwrite")))
    assert sum(rows) == 10 and max(rows) <= -(-11 // count)
    assert h.contents() == single


def test_mpirun_starts_and_updates_a_folder(single):
    job = h.command("photos", "--shard=auto")
    messages = mpirun(3, *job).stderr
    assert h.computed(messages) == 10 and all(f"[{k}/3]: computed" in messages for k in range(3))
    assert h.contents() == single

    h.make_photos(5, first=10)
    assert h.computed(mpirun(4, *job).stderr) == 5
    h.extract("photos", out="single")
    assert h.contents() == h.contents("single")


def test_a_rank_that_dies_under_mpirun_is_run_again(single):
    fault = f"LD_PRELOAD={h.FAULTS} FAULT=kill FAULT_AT=2"
    script = f'if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then {fault} "$@" || true; else "$@"; fi'
    mpirun(3, "sh", "-c", script, "sh", *h.command("photos", "--shard=auto"))
    assert not h.is_complete()
    assert h.computed(h.extract("photos", "--shard=1/3")) == 3
    assert h.contents() == single


def test_the_last_shard_may_die_at_any_moment_of_its_merge(single):
    h.extract("photos", "--shard=0/2", out="half")
    for moment in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("half", "out")
        job = h.command("photos", "--shard=1/2")
        if h.run(job, None, env=h.with_fault("kill", moment)).returncode == 0:
            break
        h.run(job)
        assert h.contents() == single
    assert moment > 15


def test_the_list_is_frozen_while_shards_run(single):
    h.extract("photos", "--shard=0/2")
    h.write("photos/000a.png", h.photo(30))
    h.extract("photos", "--shard=1/2")
    assert h.contents() == single


def test_a_job_may_be_finished_with_another_number_of_shards(single):
    first = h.computed(h.extract("photos", "--shard=1/3"))
    rest = sum(h.computed(h.extract("photos", f"--shard={k}/2")) for k in range(2))
    assert first + rest == 10 and h.contents() == single


def test_shards_finish_where_no_machine_sees_the_locks_of_another(single):
    for _ in range(5):
        shutil.rmtree("out", ignore_errors=True)
        jobs = [h.command("photos", f"--shard={k}/6", "--quiet") for k in range(6)]
        processes = [subprocess.Popen(job, env=h.with_fault("local-locks")) for job in jobs]
        assert [process.wait(120) for process in processes] == [0] * 6
        assert h.contents() == single


def test_a_shard_fails_if_another_job_replaces_its_plan_for_want_of_shared_locks():
    with stopped_job("--shard=0/2") as process:
        h.extract(
            "photos", "--shard=1/2", "--overwrite", "--fit=pad", env=h.with_fault("local-locks")
        )
    assert process.returncode == 1


def test_the_claim_of_another_machine_is_respected_until_it_lapses(single):
    claim = h.write("out/.layertap/claim-elsewhere-1-0", b"")
    with subprocess.Popen(h.command("photos"), stderr=subprocess.PIPE, text=True) as process:
        assert "waiting while another shard" in process.stderr.readline()
        assert h.contents() == {}
        os.utime(claim, (0, claim.stat().st_mtime - 60))
        process.stderr.read()
    assert h.contents() == single and not claim.exists()


def test_two_jobs_cannot_write_one_shard_at_once(single):
    with stopped_job("--shard=0/2") as process:
        for flags in (["--shard=0/2"], ["--shard=1/4"], [], ["--overwrite"]):
            assert "another job is writing" in h.extract("photos", *flags, status=1)
        other = h.extract("photos", "--shard=1/2", "--overwrite", "--fit=pad", status=1)
        assert "another job is writing 'out', and the fit was crop" in other
        assert "this shard is done" in h.extract("photos", "--shard=1/2")
    assert process.returncode == 0 and h.contents() == single


@pytest.mark.parametrize(
    "variables",
    [
        "RANK={} WORLD_SIZE=2 LOCAL_RANK={} LOCAL_WORLD_SIZE=2",
        "PMI_RANK={} PMI_SIZE=2 MPI_LOCALRANKID={} MPI_LOCALNRANKS=2",
        "SLURM_ARRAY_TASK_ID={} SLURM_ARRAY_TASK_COUNT=2 SLURM_PROCID=0",
        "SLURM_PROCID={} SLURM_STEP_NUM_TASKS=2 SLURM_LOCALID=0 SLURM_NODEID={}",
    ],
)
def test_auto_reads_the_variables_of_other_launchers(single, variables):
    for rank in range(2):
        settings = dict(pair.split("=") for pair in variables.format(rank, rank).split())
        assert f"[{rank}/2]" in h.extract("photos", "--shard=auto", env=os.environ | settings)
    assert h.contents() == single
