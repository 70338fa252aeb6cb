"""The steps of `run tune`, by their worth: the time of each kernel, and of its alternatives."""

from collections.abc import Sequence

from tools.gpu.kit import MODELS, Kit, switches
from tools.gpu.records import Record
from tools.gpu.runner import Step

# Each is timed beside the backend's defaults in f16: a model, and a switch that is not the default.
PAIRS = [
    ("vit", "+fused-activations"),
    ("vit", "-wide-residuals"),
    ("resnet", "-folded-stem"),
    ("vit", "-fused-attention"),
    ("vit", "-held-lines"),
    ("resnet", "-tune"),
    ("vit", "-tune"),
]


def steps(kit: Kit) -> list[Step]:
    def kernels(model: str, precision: str, switch: str = "", batch: int = 0) -> Step:
        sizes = {"batch": batch or kit.batch, "seconds": kit.seconds / 2}
        name = f"kernels {model} {precision} {switch or (f'batch {batch}' if batch else '')}"
        command = kit.probe_model("kernels", model, precision, **sizes)
        return Step(name.strip(), command, 45, ["models"], environment=switches(switch))

    def candidates(model: str, precision: str, switch: str = "") -> Step:
        name = f"candidates {model} {precision} {switch}".strip()
        command = kit.probe_model("candidates", model, precision)
        return Step(name, command, 75, ["models"], environment=switches(switch))

    def start(model: str, state: str) -> Step:
        command = kit.probe_model("speed", model, "f16", seconds=kit.seconds / 4)
        return Step(
            f"{state} start {model}", command, 60, ["models"], environment=kit.caches(model)
        )

    def replay(model: str) -> Step:
        command = kit.probe_model("replay", model, "f16")
        return Step(f"replay {model}", command, 40, ["models"], obstacle=kit.needs_a_card("graphs"))

    return [
        kit.models_step(),
        *(kernels(model, "f16") for model in MODELS),
        *(kernels(model, "f16", switch) for model, switch in PAIRS),
        candidates("vit", "f16"),
        *(start(model, state) for model in MODELS for state in ("cold", "warm")),
        Step("ceilings", kit.probe("ceilings", seconds=kit.seconds), 30),
        *map(replay, MODELS),
        candidates("resnet", "f16"),
        *(kernels(model, precision) for precision in ("tf32", "f32", "bf16") for model in MODELS),
        Step("tanh GELU", kit.script("tanh_gelu"), 40, obstacle=kit.needs_a_card("GELU epilogue")),
        candidates("vit", "f16", "+fused-activations"),
        *(kernels(model, "f16", batch=1) for model in MODELS),
        *(candidates(model, precision) for precision in ("tf32", "bf16") for model in MODELS),
    ]


def conclude(records: Sequence[Record]) -> list[str]:
    passed = {record["step"] for record in records if record.get("verdict") == "passed"}
    rates = {
        record["step"]: record["rows"] / record["seconds"]
        for record in records
        if record["kind"] == "program" and record["step"] in passed and record["seconds"]
    }
    lines = []
    for step, rate in rates.items():
        usual = f"kernels {step.split()[1]} f16"
        ratio = (
            f", {rate / rates[usual]:.2f} times {usual}" if usual in rates.keys() - {step} else ""
        )
        lines.append(f"{step}: {rate:.0f} images/s{ratio}")
    return lines
