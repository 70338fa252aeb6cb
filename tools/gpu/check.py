"""The steps of `run check`, by their worth: facts, and whether the results are right."""

from collections.abc import Sequence

from tools.gpu.kit import LAYERTAP, MODELS, NO_GPU, Kit
from tools.gpu.records import Record
from tools.gpu.runner import Step

PRECISIONS = ("f16", "f32", "bf16", "tf32")
# A fault can leave a GPU useless to its process, so the tests are spread over several.
TEST_SHARDS = 4


def steps(kit: Kit) -> list[Step]:
    def step(name: str, command: Sequence[str], limit: float) -> Step:
        return Step(name, command, limit, needs=["models"], shares=True)

    def on_models(probe: str, precisions: Sequence[str]) -> list[Step]:
        return [
            step(f"{probe} {model} {precision}", kit.probe_model(probe, model, precision), 90)
            for precision in precisions
            for model in MODELS
        ]

    description = kit.work / "cudnn-device.json"
    # Other tests run all of these on the simulation.
    tests = "*TwoWorkers*:*Pools*:*AFilter*:*IntegersAre*" if kit.rehearse else "*"
    return [
        kit.models_step(),
        Step("machine", kit.script("machine"), 30, shares=True),
        Step(
            "nvidia-smi",
            ["nvidia-smi", "-q"],
            30,
            shares=True,
            obstacle=kit.needs_a_card("driver"),
        ),
        Step(
            "card description",
            kit.probe("description", to=description),
            40,
            shares=True,
            obstacle=kit.needs_a_card("description of a card"),
            keeps=description,
        ),
        Step("doctor", [LAYERTAP, "doctor"], 180, shares=True, fails_on=NO_GPU),
        *on_models("rows", PRECISIONS[:2]),
        *on_models("layers", PRECISIONS[:2]),
        *on_models("non-finite", PRECISIONS[:1]),
        *(
            Step(
                f"tests {index + 1} of {TEST_SHARDS}",
                kit.script("tests", filter=tests, to=kit.work / f"tests-{index}.json"),
                180,
                shares=True,
                environment={
                    "GTEST_TOTAL_SHARDS": str(TEST_SHARDS),
                    "GTEST_SHARD_INDEX": str(index),
                },
            )
            for index in range(TEST_SHARDS)
        ),
        Step(
            "libraries",
            kit.script("libraries", model=kit.model("vit")),
            90,
            needs=["models"],
            shares=True,
            # A cache of plans could spare the backend from loading the compiler.
            environment=kit.caches("libraries"),
        ),
        step("dlpack", kit.script("dlpack", model=kit.model("vit"), rehearse=kit.rehearse), 90),
        Step("nccl", kit.probe("clique"), 60, shares=True),
        step(
            "two workers on one card",
            kit.probe_model("rows", "vit", "f16", devices="cuda:0,cuda:0"),
            90,
        ),
        *on_models("rows", PRECISIONS[2:]),
        *on_models("layers", PRECISIONS[2:]),
        *on_models("non-finite", PRECISIONS[1:]),
        Step(
            "full card",
            kit.script(
                "full_card",
                model=kit.model("resnet"),
                filler=kit.probe("fill")[0],
                to=kit.work / "full-card",
                rehearse=kit.rehearse,
            ),
            120,
            needs=["models"],
        ),
    ]


def conclude(records: Sequence[Record]) -> list[str]:
    lines = []
    worst: dict[str, float] = {}
    for record in records:
        if record["kind"] == "model" and not record["trained"]:
            lines.append(f"{record['name']} has random weights: its largest values say nothing")
        if record["kind"] == "rows":
            errors = [worst.get(record["step"], 0), *map(float, record["errors"])]
            worst[record["step"]] = max(errors, key=lambda error: (error != error, error))
    return lines + [f"{step}: the worst row is off by {error:.2g}" for step, error in worst.items()]
