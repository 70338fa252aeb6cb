"""The commands, their flags, and what they print."""

import contextlib
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401

TINY = Path("tests/models/data/tiny").absolute()
REFERENCE = Path("docs/cli.md").absolute()
RESNET = TINY / "timm_resnet_d"


def layertap(*arguments, status=0):
    return h.run([h.LAYERTAP, *map(str, arguments)], status)


def test_the_reference_has_every_command_and_flag_of_the_help_and_no_other():
    manual = REFERENCE.read_text()
    common, *rest = re.split(r"^## (?=[a-z]+$)", manual, flags=re.M)
    sections = dict(section.split("\n", 1) for section in rest)
    commands = re.findall(r"^  ([a-z]+)  ", layertap("--help").stdout, re.M)
    assert commands == list(sections) and len(commands) >= 7

    def flags_in(text):
        return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))

    known = flags_in(layertap("--help").stdout)
    assert known <= flags_in(common)
    for command in commands:
        text = layertap(command, "--help").stdout
        assert max(map(len, text.splitlines())) <= 100
        flags = flags_in(" ".join(re.findall(r"^ +(-\S+(?: +--\S+)?)", text, re.M)))
        assert "--help" in flags and flags <= flags_in(common + sections[command]), command
        assert f"layertap {command}" in common
        known |= flags
    assert flags_in(manual) <= known


def test_tf32_runs_as_f32_on_the_cpu():
    files = h.make_photos(1)
    assert "running in f32" in h.extract("photos", "--precision=tf32")
    assert h.manifest()["precision"] == "f32"
    h.assert_rows_are(files)


def test_the_version_is_printed():
    assert re.fullmatch(r"layertap \d+\.\d+\.\d+\n", layertap("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "extract"),
        ("extrakt", "nearest names are 'extract'"),
        ("extract m photos", "--output"),
        ("extract m -o out", "INPUT"),
        ("extract m photos -o out --frobnicate", "--frobnicate"),
        ("extract m photos -o out --format csv", "npy, safetensors or parquet"),
        ("extract m photos -o out --precision f8", "f32, bf16, f16, tf32 or int8"),
        ("extract m photos -o out --threads 0", "--threads"),
        ("extract m photos -o out --shard 2/2", "K from 0"),
        ("extract m photos -o out --shard auto", "no rank"),
        ("extract m photos -o out --mean 1,2", "--mean"),
        ("extract m photos -o out --std 1,0,1", "positive"),
        ("extract m photos -o out --image-size 3x", "HxW"),
        ("extract m photos -o out --fit pad --resize 300", "only with --fit crop"),
        ("extract m photos -o out --fit own", "crop, stretch, pad or native"),
        ("extract m photos -o out --max-side 0", "--max-side"),
        ("extract m texts.txt -o out --max-tokens 0", "--max-tokens"),
        ("nodes m --tower sound", "image or text"),
        ("extract m photos -o out --channels grb", "rgb or bgr"),
        ("extract m photos -o out --pixel-range 4095", "such as 0,4095"),
        ("extract m photos -o out --pixel-range 9,9", "a higher one"),
        ("extract m photos -o out --pixel-range 0,inf", "--pixel-range"),
        ("extract m photos -o out --background 0.5,0.5,0.5", "from 0 to 255"),
        ("extract m photos -o out --background 0,0,256", "from 0 to 255"),
        ("extract m photos -o out --background #12345g", "#RRGGBB"),
        ("export m -o model.safetensors", ".ltap"),
    ],
)
def test_bad_usage_exits_with_2_and_says_why(arguments, message):
    result = layertap(*arguments.split(), status=2)
    assert message in result.stderr and result.stdout == ""
    assert os.listdir() == []


def test_failures_exit_with_1_and_say_why():
    h.make_photos(1)
    assert "'no.ltap'" in h.extract("photos", model="no.ltap", status=1)
    assert "nearest names are 'layer1'" in h.extract("photos", "-tlayr1", model=RESNET, status=1)
    assert "not a folder" in h.extract("photos", out="photos/000.png", status=1)
    assert "from the image size, 8" in h.extract("photos", "--resize=7", status=1)
    assert "no preprocessing" in h.extract("photos", model=h.MODELS / "double.ltap", status=1)
    assert "\\x1b[2J" in h.extract("\x1b[2J", status=1)
    assert os.listdir() == ["photos"]


def test_inputs_and_taps_are_taken_literally_in_any_order():
    files = [h.make_photos(1, name, i)[0] for i, name in enumerate(["[2024]", "export", "a,b"])]
    h.extract("[2024]", "-t", "map=conv", "export", "-t", "pooled=conv:mean", "a,b")
    h.assert_rows_are(files)


def test_results_go_to_stdout_and_quiet_prints_nothing():
    h.make_photos(3)
    result = h.run(h.command("photos", model=RESNET))
    assert result.stdout == "@embedding  f32[3, 48]  out/@embedding.npy\n"
    quiet = h.run(h.command("photos", "--quiet", out="other"))
    assert quiet.stdout == quiet.stderr == ""


@pytest.mark.parametrize("model", ["timm_resnet_d", "hf_vit_sharded", "hf_deit", "hf_clip"])
def test_every_preprocessing_flag_works_with_every_kind_of_model(model):
    image = Image.fromarray(noise(90, 150))
    h.write("a.png", encode(image, "PNG"))
    mean, std, lanczos = (0.2, 0.4, 0.6), (0.5, 0.25, 1), Image.Resampling.LANCZOS
    padded = Image.new("RGB", (48, 48), (51, 102, 153))
    padded.paste(image.resize((48, 29), lanczos), (0, 9))
    for flags, expected in {
        "--image-size 32x48 --fit stretch": image.resize((48, 32), lanczos),
        "--image-size 48 --fit pad": padded,
        "--image-size 48 --resize 60": h.cropped(image, 60, 48, lanczos),
    }.items():
        flags += " --interpolation lanczos --mean 0.2,0.4,0.6 --std 0.5,0.25,1 --overwrite"
        h.extract("a.png", "-t", "images", "-t", "@embedding", *flags.split(), model=TINY / model)
        pixels = np.load("out/images.npy")[0]
        np.testing.assert_allclose(pixels, h.normalised(expected, mean, std), atol=1e-6)


def test_an_exported_file_keeps_its_taps_and_preprocessing():
    h.make_photos(3)
    flags = ["-t", "mid=layer2:mean", "-t", "layer1", "--fit", "pad", "--image-size", "32"]
    assert "f32[batch, 32]" in layertap("export", RESNET, *flags, "-o", "mid.ltap").stdout
    h.extract("photos", *flags, model=RESNET, out="direct")
    h.extract("photos", model="mid.ltap")
    for name in ("mid.npy", "layer1.npy", "items.jsonl"):
        assert h.contents()[name] == h.contents("direct")[name]
    assert "layer3" not in layertap("nodes", "mid.ltap").stdout


def test_nodes_lists_shapes_strides_parameters_and_flops():
    listing = json.loads(layertap("nodes", h.IMAGE_MODEL, "--json").stdout)
    conv = next(node for node in listing["nodes"] if node["name"] == "conv")
    assert conv["operands"] == ["images", "conv.weight"] and conv["shape"] == ["batch", 4, 6, 6]
    assert (conv["stride"], conv["parameters"], conv["flops"]) == (1, 108, 2 * 108 * 36)
    assert listing["parameters"] == 108

    rows = layertap("nodes", RESNET, "layer1.*.conv1").stdout.splitlines()
    assert [row.split()[0] for row in rows[:-2]] == ["NODE", "layer1.0.conv1", "layer1.1.conv1"]
    assert "[batch, 4, 16, 16]" in rows[1]
    assert "nearest" in layertap("nodes", RESNET, "layer9", status=1).stderr


def test_a_dry_run_shows_the_plan_and_writes_nothing():
    h.make_photos(5)
    job = h.command("photos", "-t", "early=@stage.1:mean", "--dry-run", model=RESNET)
    text = h.run(job).stdout
    assert re.search(r"early +layer1\.1\.\S+:mean +f32\[5, 16\] +320 B +early.npy", text)
    assert re.search(r"pruned: +[1-9]\d% of the parameters and \d+% of the FLOPs", text)
    assert re.search(r"memory: +[1-9].* of weights.*\ndisk: .* with merge space; .* free", text)
    assert not Path("out").exists()
    h.run([argument for argument in job if argument != "--dry-run"])
    h.make_photos(2, first=5)
    before = h.contents()
    assert "2 to compute, 5 done" in h.run(job).stdout
    assert h.contents() == before


def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left():
    h.make_photos(60)
    ours, theirs = pty.openpty()
    environment = h.with_fault("slow-read") | {"TERM": "xterm"}
    job = h.command("photos", "--threads=1", "--batch-size=2")
    output = b""
    with subprocess.Popen(job, stderr=theirs, env=environment), contextlib.suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            output += chunk
    assert re.search(rb"\rextracting \[#+-+\] \d+/60 \(\d+%\), [\d.]+/s, [\d.]+ s left", output)
    assert "\r" not in h.extract("photos", out="plain", env=environment)


@pytest.mark.parametrize("stage", ["reading", "decoding", "inference", "writing"])
def test_the_summary_names_the_bottleneck(stage):
    h.write("a.png", encode(noise(1200, 1200) if stage == "decoding" else noise(9, 9), "PNG"))
    # Only a list repeats a file.
    h.write("list.txt", b"a.png\n" * 24)
    flags = ["list.txt", "--threads=1", "--batch-size=1"]
    fault = {"reading": "slow-read", "writing": "slow-write"}.get(stage, "none")
    model = RESNET if stage == "inference" else h.IMAGE_MODEL
    flags += ["--image-size=640", "--interpolation=nearest"] if stage == "inference" else []
    assert f"the bottleneck was {stage}" in h.extract(*flags, model=model, env=h.with_fault(fault))
