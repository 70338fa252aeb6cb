"""layertap.view and layertap.draw."""

import base64
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import layertap
import pytest

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.python.support import PHOTOS, VIT, copy_photos

ODD = '"><script>alert(1)<x>&amp;$a$'


def parse(markup):
    """The tags with their attributes, and all the text."""
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(markup)
    return tags, "".join(texts)


@pytest.mark.parametrize(
    ("options", "flags"),
    [({}, []), ({"taps": {"a": "@block.0"}, "fit": "pad"}, ["--tap=a=@block.0", "--fit=pad"])],
)
def test_a_page_is_the_one_that_the_command_writes(options, flags):
    files = copy_photos()
    h.run([h.LAYERTAP, "view", VIT, "photos", *flags, "-o", "expected.html"])
    layertap.view(VIT, "photos", **options).save("page.html")
    assert Path("page.html").read_bytes() == Path("expected.html").read_bytes()
    assert layertap.view(layertap.load(VIT), files, **options).html == Path("page.html").read_text()


def test_a_notebook_gets_the_page_in_a_frame_where_names_are_text(caplog):
    files = [h.write(f"{ODD}.png", h.photo(0)), h.write(f"{ODD}.jpg", b"junk"), PHOTOS[0]]
    page = layertap.view(VIT, files, {ODD: "@embedding"})
    [(tag, frame)], outside = parse(page._repr_html_())
    assert (tag, frame["sandbox"], frame["srcdoc"], outside) == ("iframe", "", page.html, "")
    tags, text = parse(page.html)
    assert not {"script", "x"} & {tag for tag, _ in tags}
    assert f"{ODD}.png" in text and f"{ODD}.jpg" in text and "skipped" in caplog.text


def test_a_page_speaks_of_keywords():
    deep = h.write("deep.tif", encode(noise(9, 9, 1)[..., 0].astype("f4"), "TIFF"))
    assert "with pixel_range=" in layertap.view(VIT, [deep, PHOTOS[0]]).html
    with pytest.raises(ValueError, match="at most 200 photos"):
        layertap.view(VIT, PHOTOS * 100)


@pytest.mark.parametrize("ending", ["dot", "svg"])
def test_a_drawing_is_the_one_that_the_command_writes(ending):
    flags = ["--tap=x=layer3:mean", "--expand=layer1.0", "--depth=1"]
    h.run([h.LAYERTAP, "draw", "timm:resnet18", *flags, "-o", f"expected.{ending}"])
    drawing = layertap.draw("timm:resnet18", {"x": "layer3:mean"}, expand="layer1.0", depth=1)
    drawing.save(f"graph.{ending}")
    assert Path(f"graph.{ending}").read_bytes() == Path(f"expected.{ending}").read_bytes()


def test_a_notebook_gets_the_drawing_as_an_image_where_names_are_text():
    shutil.copytree(VIT, ODD)
    [(tag, image)], _ = parse(layertap.draw(layertap.load(ODD), {ODD: "blocks.0"})._repr_html_())
    svg = ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2]))
    assert tag == "img" and "".join(svg.itertext()).count(ODD) == 2


def test_without_graphviz_a_drawing_says_so_and_still_has_its_source(monkeypatch):
    monkeypatch.setenv("PATH", "")
    drawing = layertap.draw(VIT)
    assert "needs Graphviz" in drawing._repr_html_() and "digraph" in drawing.dot
    with pytest.raises(FileNotFoundError, match="needs Graphviz"):
        drawing.save("graph.svg")


def test_saving_replaces_only_layertap_s_own_pictures():
    for picture, name in [(layertap.view(VIT, PHOTOS[0]), "a.html"), (layertap.draw(VIT), "a.dot")]:
        picture.save(name)
        picture.save(name)
        Path(name).write_text("mine")
        with pytest.raises(OSError, match="in the way"):
            picture.save(name)
        assert Path(name).read_text() == "mine"
        with pytest.raises(ValueError, match="must end in"):
            picture.save("a.png")
