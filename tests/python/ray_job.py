"""The Ray jobs of ray_test.py, which runs this in a namespace of its own."""

import os
import pickle
import signal
import sys
import time
from pathlib import Path

import layertap
import pyarrow.parquet
import ray

from tests.python import isolated
from tests.python.support import TAPS, VIT, snippets


class Doomed(layertap.RayExtractor):
    """Logs what each actor does. The first one that computes a second batch is killed with it."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.batches = 0
        self.log(f"start {len(self.extractor.devices)}")

    def log(self, event):
        with open("events", "a") as events:
            events.write(f"{os.getpid()} {event}\n")

    def __call__(self, batch):
        # Both actors are at work before either can finish the job alone.
        while Path("events").read_text().count("start") < 2:
            time.sleep(0.05)
        rows = super().__call__(batch)
        self.batches += 1
        if self.batches == 2:
            try:
                os.mkdir("killed")
            except FileExistsError:
                pass
            else:
                self.log("killed")
                os.kill(os.getpid(), signal.SIGKILL)
        self.log("batch")
        return rows


def main(temporary):
    isolated.require_only_loopback()
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    ray.init(
        address="local",
        num_cpus=3,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=200 << 20,
        _node_ip_address="127.0.0.1",
        _temp_dir=temporary,
    )
    items = [{"path": str(path)} for path in sorted(Path("many").iterdir())]
    dataset = ray.data.from_items(items, override_num_blocks=12).map_batches(
        Doomed,
        fn_constructor_args=(layertap.load(VIT), TAPS),
        fn_constructor_kwargs={"column": "path"},
        compute=ray.data.ActorPoolStrategy(size=2),
        batch_size=8,
        num_cpus=1,
    )
    Path("rows.pickle").write_bytes(pickle.dumps(dataset.take_all()))

    [snippet] = [text for text in snippets("python.md") if "import ray" in text]
    exec(snippet, {})
    rows = pyarrow.parquet.read_table("embeddings").to_pylist()
    Path("embeddings.pickle").write_bytes(pickle.dumps(rows))


if __name__ == "__main__":
    main(sys.argv[1])
