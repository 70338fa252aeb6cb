"""`layertap draw`, read back from the SVG that Graphviz makes."""

import graphlib
import html
import itertools
import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.models.onnx import onnx_writer as onnx

TINY = Path("tests/models/data/tiny").absolute()
EXPORTS = Path("tests/models/onnx/data").absolute()
RESNET = TINY / "timm_resnet_d"


def run(model, *flags, out="g.svg", status=0, **options):
    return h.run([h.LAYERTAP, "draw", model, *flags, "-o", out], status, **options)


class Drawing:
    """Boxes and taps by their titles, each with its other texts."""

    def __init__(self, model, *flags):
        assert run(model, *flags).stdout == "g.svg\n"
        self.root = ElementTree.parse("g.svg").getroot()
        self.kept, self.pruned, self.taps = map(
            self.of_class, ["node kept", "node pruned", "node tap"]
        )
        self.boxes = self.kept | self.pruned
        self.frames = set(self.of_class("cluster"))
        run(model, *flags, out="g.dot")
        source = Path("g.dot").read_text()
        titles = dict(re.findall(r"^(\w+) \[class=.*?<b>(.*?)</b>", source, re.M))
        self.arrows = {
            (titles[a], titles[b]) for a, b in re.findall(r"^(\w+) -> (\w+)", source, re.M)
        }

    def of_class(self, name):
        groups = self.root.iterfind(f".//*[@class='{name}']")
        texts = [[text.text for text in group.iterfind(".//{*}text")] for group in groups]
        return {title: rest for title, *rest in texts}


def test_scopes_are_folded_with_their_shapes_and_what_no_tap_needs_is_dimmed():
    drawing = Drawing(RESNET, "-t", "mid=layer2:mean", "--depth=1")
    order = ["images", "conv1", "bn1", "relu", "pool", "layer1", "layer2.0", "layer3.0"]
    assert set(drawing.kept) == set(order[:7])
    assert {"layer3.0", "layer4.0", "fc"} <= set(drawing.pruned)
    assert {*itertools.pairwise(order), ("layer2.0", "mid")} <= drawing.arrows
    assert drawing.taps == {"mid": ["32", "tap"]}

    nodes = json.loads(h.run([h.LAYERTAP, "nodes", RESNET, "layer1", "--json"]).stdout)["nodes"]
    ops = [node for node in nodes if node["op"] != "constant"]
    shape, contents, names = drawing.kept["layer1"]
    assert shape == " × ".join(map(str, ops[-1]["shape"][1:]))
    assert contents.startswith(f"{len(ops)} ops, {sum(op['op'] == 'conv' for op in ops)} conv")
    number, thousands = re.search(r"([\d.]+)( k)? parameters", contents).groups()
    parameters = sum(op["parameters"] for op in ops)
    assert float(number) * (1000 if thousands else 1) == pytest.approx(parameters, rel=0.005)
    assert "@stage.1" in names


def test_a_tap_inside_a_scope_opens_just_that_scope():
    drawing = Drawing(RESNET, "-t", "x=layer1.1.conv2", "--depth=1")
    assert drawing.frames == {"layer1", "layer1.1"}
    assert {"layer1.0", "layer1.1.conv1", "layer1.1.conv2"} <= set(drawing.kept)
    assert {"layer1.1.bn2", "layer2.0"} <= set(drawing.pruned)
    assert {("layer1.1.conv2", "x"), ("layer1.0", "layer1.1.add")} <= drawing.arrows


@pytest.mark.parametrize(
    ("model", "block", "count"),
    [
        ("timm/resnet50.a1_in1k", r"layer\d\.\d", 16),
        ("google/vit-base-patch16-224", r"encoder\.layer\.\d+", 12),
    ],
)
def test_by_default_a_real_model_is_one_narrow_column_of_blocks(model, block, count):
    drawing = Drawing(model)
    assert set(drawing.taps) == {"embedding", "logits"} and not drawing.pruned
    assert sum(bool(re.fullmatch(block, title)) for title in drawing.boxes) == count
    assert len(drawing.boxes) < 30 and float(drawing.root.get("width").removesuffix("pt")) < 750


@pytest.mark.parametrize("scope", ["blocks.1", "@block.-1"])
def test_an_expanded_scope_shows_every_node(scope):
    model = TINY / "timm_vit"
    drawing = Drawing(model, "--depth=2", "--expand", scope)
    nodes = json.loads(h.run([h.LAYERTAP, "nodes", model, "blocks.1", "--json"]).stdout)["nodes"]
    expected = {node["name"] for node in nodes if node["op"] != "constant"} | {"blocks.0"}
    assert {title for title in drawing.boxes if title.startswith("blocks")} == expected


def test_an_attention_map_needs_neither_the_values_nor_what_follows():
    drawing = Drawing(TINY / "hf_deit", "-t", "a=@block.0.attention", "--depth=1")
    last = {title.split(".")[-1]: title in drawing.kept for title in drawing.boxes}
    assert last["query"] and last["key"] and not last["value"]
    assert len(drawing.taps["a"][0].split(" × ")) == 3


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_an_onnx_file_is_folded_by_its_modules(exporter):
    resnet = Drawing(EXPORTS / f"resnet_{exporter}.onnx", "-t", "x=layer2", "--depth=1")
    stages = ["layer1.0", "layer2", "layer3.0", "layer4.0"]
    assert {(a, b) for a, b in resnet.arrows if a in stages and b in stages} == set(
        itertools.pairwise(stages)
    )
    assert [stage in resnet.kept for stage in stages] == [True, True, False, False]
    assert len(resnet.boxes) < 20
    vit = Drawing(EXPORTS / f"timm_vit_{exporter}.onnx", "--depth=2")
    assert {(a, b) for a, b in vit.arrows if a.startswith("blocks.0")} == {("blocks.0", "blocks.1")}


@pytest.mark.parametrize("model", sorted(path.name for path in EXPORTS.glob("*_[dt]*.onnx")))
def test_each_export_is_folded_without_cycles_or_loose_ends(model):
    drawing = Drawing(EXPORTS / model)
    assert len(drawing.boxes) <= 48
    sources = {source for source, _ in drawing.arrows}
    assert {html.escape(title) for title in drawing.boxes} == sources
    order = graphlib.TopologicalSorter()
    for source, target in drawing.arrows:
        if target not in drawing.taps:
            order.add(target, source)
    order.prepare()


def test_what_comes_before_an_onnx_module_stays_outside_it():
    drawing = Drawing(EXPORTS / "vit_dynamo.onnx", "--depth=1")
    assert {("cat", "encoder"), ("conv2d", "permute/transpose")} <= drawing.arrows


def test_a_huge_flat_graph_is_folded_into_runs_and_refused_when_opened():
    names = ["x", *(f"t{i}" for i in range(1, 5001))]
    chain = [onnx.node(b, "Tanh", [a]) for a, b in itertools.pairwise(names)]
    model = onnx.save("chain.onnx", [1, 4], chain, names[-1])
    drawing = Drawing(model, "-t", "here=t2000")
    assert len(drawing.boxes) < 100 and ("t2000", "here") in drawing.arrows
    counts = [re.match(r"(\d+) ops", texts[1]) for texts in drawing.kept.values()]
    assert sum(int(count[1]) if count else 1 for count in counts) == 2001
    assert "5,002 boxes, and the limit is 1,000" in run(model, "--depth=9", status=1).stderr


def test_too_many_arrows_are_refused():
    names = ["x", *(f"t{i}" for i in range(1, 80))]
    dense = []
    for i in range(1, len(names)):
        dense.append(onnx.node(f"c{i}", "Concat", names[:i], axis=1))
        dense.append(onnx.node(names[i], "ReduceMax", [f"c{i}"], axes=[1]))
    model = onnx.save("dense.onnx", [1, 1], dense, names[-1])
    assert "arrows, and the limit is 2,000" in run(model, status=1).stderr


def test_names_stay_text():
    names = ['<b>"a"</b>>];', "&amp; & &#10;", "\\N \\G \\l end\\", "é 中 '", "a\uffff", "é" * 400]
    chain = [onnx.node(b, "Tanh", [a]) for a, b in itertools.pairwise(["x", *names])]
    model = onnx.save(os.fsdecode(b"<m>\n\xff.onnx"), [1, 4], chain, names[-1])
    drawing = Drawing(model, "--depth=9", "-t", f"<script>={names[0]}")
    shown = ["x", *names[:4], "a\\xef\\xbf\\xbf", "é" * 16 + "…" + "é" * 32]
    assert set(drawing.boxes) == set(shown) and set(drawing.taps) == {"<script>"}
    assert "<m>\\x0a\\xff.onnx" in [text.text for text in drawing.root.iterfind(".//{*}text")]
    tags = {element.tag.split("}")[1] for element in drawing.root.iter()}
    assert tags <= {"svg", "g", "path", "polygon", "text"}


def test_without_graphviz_the_source_is_written_but_over_no_other_file():
    bare = os.environ | {"PATH": "nowhere"}
    for _ in range(2):
        result = run(RESNET, env=bare)
        assert result.stdout == "g.dot\n" and "Graphviz" in result.stderr
    assert os.listdir() == ["g.dot"]
    assert "layer4" in h.run([shutil.which("dot"), "-Tsvg", "g.dot"]).stdout
    run(RESNET, "--depth=2")
    old = Path("g.svg").read_text()
    assert "'g.svg' is an older file" in run(RESNET, env=bare).stderr
    edited = Path("g.dot").read_text().replace("layer4", "mine_4")
    Path("g.dot").write_text(edited)
    assert "'g.dot'" in run(RESNET, env=bare, status=1).stderr
    assert Path("g.dot").read_text() == edited and Path("g.svg").read_text() == old


def test_position_embeddings_count_for_the_patches_and_not_the_class_token():
    drawing = Drawing("facebook/dinov2-small", "--depth=2")
    (heavy,) = [texts for texts in drawing.boxes.values() if "526 k" in texts[1]]
    assert heavy[0] != "1 × 384"


def test_mistakes_are_named_and_write_nothing():
    assert ".svg or .dot" in run(RESNET, out="g.png", status=2).stderr
    assert "'layer1'" in run(RESNET, "--expand=layr1", status=1).stderr
    for flag in ("--expand=nope", "--roles=nope:nchw"):
        assert "tap 'nope'" not in run(RESNET, flag, status=1).stderr
    assert "'garbage'" in run(RESNET, "--roles=garbage", status=1).stderr
    assert "class token" in run(RESNET, "-tlayer1:cls", status=1).stderr
    assert "no/g.svg" in run("absent.ltap", out="no/g.svg", status=1).stderr
    h.write("bin/dot", b"#!/bin/sh\necho no fonts >&2\nexit 1\n").chmod(0o755)
    assert "'no fonts'" in run(RESNET, env=os.environ | {"PATH": "bin"}, status=1).stderr
    assert os.listdir() == ["bin"]
