"""The contest on a model of pictures."""

import tempfile
from functools import partial

import numpy as np

from bench.peers import measure, ours
from bench.peers.contest import OUR_F32, OURS, Contest
from bench.peers.engines import PEERS, Features, Task, exported, joined
from bench.peers.subjects import Pooled, Subject


def layertap_model(task: Task) -> list[str]:
    if task.subject.through_onnx:
        return [exported(task, 1)]
    if task.subject.is_seeded:
        return [f"timm:{task.subject.source}", f"--weights={task.model.weights}"]
    return [task.subject.source]


def layertap_features(task: Task, images: np.ndarray, precision: str) -> Features:
    taps = [*task.subject.taps, *[task.subject.patches] * task.model.with_patches]
    with tempfile.TemporaryDirectory() as work:
        np.save(f"{work}/batch.npy", images)
        return ours.features(layertap_model(task), taps, f"{work}/batch.npy", precision)


def accuracy(exact: Features, rounded: Features) -> tuple[np.ndarray, np.ndarray]:
    pooled = np.concatenate(list(map(measure.cosines, exact[:-1], rounded[:-1])))
    if exact[-1].ndim == 4:
        return pooled, measure.cosines(exact[-1], rounded[-1], axis=1)
    return pooled, measure.cosines(exact[-1][:, 1:], rounded[-1][:, 1:])


def contest(subject: Subject, precision: str, rows: int, threads: int, peers: list[str]) -> Contest:
    is_int8 = precision == "int8"
    task = Task(subject, Pooled(subject, with_patches=is_int8), precision, threads, rows)
    images = subject.photos().numpy()[: None if is_int8 else rows]
    exact = layertap_features(task, images, "f32")
    result = Contest()

    def enter_layertap(name: str, precision: str) -> None:
        batch = images[:rows].tobytes()
        engine = ours.Engine(layertap_model(task), list(subject.taps), batch, precision, threads)
        result.enter(name, "", partial(measure.rate, engine, rows))

    enter_layertap(OURS, precision)
    if is_int8:
        enter_layertap(OUR_F32, "f32")
        result.cosines[OURS] = accuracy(exact, layertap_features(task, images, precision))
    elif precision == "bf16":
        measure.check_directions(OURS, exact, layertap_features(task, images, precision), 0.999)

    for title, settings in map(PEERS.__getitem__, peers):
        for setting, engine in settings(task):
            features = joined(map(engine, np.split(images, len(images) // rows)))
            if is_int8:
                # The last setting runs one image at a time, so that no others set its scales.
                result.cosines[title] = accuracy(exact, features)
            elif precision == "bf16":
                # This only shows that it computes the same taps.
                measure.check_directions(title, exact, features, 0.95)
            else:
                measure.check_agreement(title, features, exact)
            result.enter(
                title, setting, partial(measure.rate, partial(engine, images[:rows]), rows)
            )
    return result
