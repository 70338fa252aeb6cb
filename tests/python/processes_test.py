"""Threads, signals, forks and pickles."""

import copy
import pickle
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layertap
import numpy as np
import pytest

from tests.python.support import PHOTOS, TAPS, VIT, assert_same_bytes, run_python


@pytest.fixture(scope="module")
def extractor():
    return layertap.Extractor(VIT, TAPS, devices="cpu", threads=2)


def interrupt(call):
    """Sends Ctrl-C from a Python thread, which can run only if `call` has released the GIL."""
    main = threading.get_ident()
    timer = threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 5


def test_ctrl_c_ends_calls_that_would_take_minutes():
    model = layertap.load(VIT, image_size=128)
    extractor = layertap.Extractor(model, devices="reference:0", batch_size=1)
    before = extractor(PHOTOS[0])
    # Zeros that are only read take no memory.
    interrupt(lambda: extractor(np.zeros((10_000, 3, 128, 128), np.float32)))
    interrupt(lambda: extractor([str(PHOTOS[0])] * 20_000))
    assert_same_bytes(extractor(PHOTOS[0]), before)


def test_ctrl_c_ends_a_load_from_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = """
            import os, sys
            import layertap
            from tests.python.processes_test import interrupt

            os.environ.update(HF_ENDPOINT=sys.argv[1], HF_HUB_CACHE="cache", HF_HOME="home")
            os.environ.update(HF_HUB_OFFLINE="0", HF_TOKEN="", no_proxy="*")
            interrupt(lambda: layertap.load("some/model"))
            """
        run_python(program, f"http://127.0.0.1:{server.getsockname()[1]}")


def test_threads_share_one_extractor(extractor):
    ready = layertap.Extractor(VIT, "images")(PHOTOS)["images"]
    batches = [kind[i : i + 2] for i in range(4) for kind in (PHOTOS, ready)]
    expected = list(map(extractor, batches))
    # A copy has not started, so the threads race to start it.
    shared = copy.deepcopy(extractor)
    with ThreadPoolExecutor(8) as pool:
        for actual, wanted in zip(pool.map(shared, batches * 5), expected * 5, strict=True):
            assert_same_bytes(actual, wanted)


def test_the_interpreter_exits_while_daemon_threads_are_in_calls():
    program = """
        import sys, threading, time
        import layertap

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        def work(extractor, batch):
            while True:
                extractor(batch)

        sys.slow_exit = SlowExit()
        for count in (1, 10_000):
            arguments = (layertap.Extractor(sys.argv[1]), [sys.argv[2]] * count)
            threading.Thread(target=work, args=arguments, daemon=True).start()
        time.sleep(0.3)
        """
    run_python(program, VIT, PHOTOS[0])


def test_after_a_fork_old_extractors_raise_and_new_ones_work():
    program = """
        import os, pickle, signal, sys, threading
        import numpy as np, pytest
        import layertap

        model, photo = layertap.load(sys.argv[1]), sys.argv[2]
        extractor = layertap.Extractor(model, devices="cpu", threads=2)
        expected = extractor(photo)["@embedding"]

        def keep_starting():
            while True:
                layertap.Extractor(model, devices="cpu")

        threading.Thread(target=keep_starting, daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                signal.alarm(30)
                for batch in [photo, np.zeros((1, 3, 32, 32), np.float32)]:
                    with pytest.raises(RuntimeError, match="before a fork"):
                        extractor(batch)
                for new in [pickle.loads(pickle.dumps(extractor)), layertap.Extractor(model)]:
                    assert (new(photo)["@embedding"] == expected).all()
                del extractor
                sys.exit(0)
            assert os.wait()[1] == 0
        assert (extractor(photo)["@embedding"] == expected).all()
        """
    run_python(program, VIT, PHOTOS[0])


def test_pickles_work_in_another_process_without_the_model_s_files():
    shutil.copytree(VIT, "model")
    model = layertap.load("model")
    extractor = layertap.Extractor(model, TAPS, fit="pad", devices="cpu:0,cpu:1")
    expected = [extractor(PHOTOS), layertap.Extractor(model)(PHOTOS)]
    Path("in.pickle").write_bytes(pickle.dumps((extractor, model, PHOTOS)))
    shutil.rmtree("model")
    program = """
        import os, pickle
        os.mkdir("temporary")
        os.environ["TMPDIR"] = "temporary"
        extractor, model, photos = pickle.load(open("in.pickle", "rb"))
        assert extractor.devices == ["cpu:0", "cpu:1"] and not os.listdir("temporary")
        import layertap
        with open("out.pickle", "wb") as file:
            pickle.dump([extractor(photos), layertap.Extractor(model)(photos)], file)
        """
    run_python(program)
    for actual, wanted in zip(pickle.loads(Path("out.pickle").read_bytes()), expected, strict=True):
        assert_same_bytes(actual, wanted)


def test_a_pickle_holds_only_what_the_taps_need_and_notices_damage(extractor):
    whole = pickle.dumps(extractor)
    assert len(pickle.dumps(layertap.Extractor(VIT, "@stem"))) < 0.6 * len(whole)
    assert b"layertap._" not in whole
    damaged = bytearray(whole)
    damaged[len(whole) // 2] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(damaged)(PHOTOS)
