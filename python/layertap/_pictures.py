"""`layertap view` and `layertap draw`, as objects that a notebook shows."""

import base64
import html
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from . import _arguments, _native, _progress, _selection, _sources, _taps, _tasks
from ._arguments import PathLike
from ._choices import Exif, Precision
from ._frozen import Frozen
from ._model import Model
from ._progress import OnProgress
from ._sources import Inputs
from ._taps import Taps


def _name_with_ending(path: PathLike, *endings: str) -> str:
    file = _arguments.path("path", path)
    if not file.endswith(endings):
        raise ValueError(f"the name must end in {' or '.join(endings)}, unlike {file!r}")
    return file


class Page(Frozen):
    """The features of some photos or texts as pictures, from `view`.

    Attributes:
        html: The whole page. It has no script, and refers to no other file.
    """

    _remedy = "call view again"
    html: str

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: PathLike) -> None:
        """Writes an .html file. It replaces no file but such a page."""
        _native.save_picture(_name_with_ending(path, ".html"), self.html)

    def __repr__(self) -> str:
        return "<layertap.Page: show it in a notebook, or save it as .html>"

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and ids stay out of the notebook.
        return (
            '<iframe sandbox="" title="Layertap" style="width: 100%; height: 640px; border: 0; '
            f'resize: vertical" srcdoc="{html.escape(self.html)}"></iframe>'
        )


class Drawing(Frozen):
    """A model's graph, from `draw`.

    Attributes:
        dot: The drawing in Graphviz's language.
    """

    _remedy = "call draw again"
    dot: str

    def __init__(self, dot: str) -> None:
        self.dot = dot

    @cached_property
    def svg(self) -> str:
        """The drawing as Graphviz lays it out. That needs its `dot` program."""
        svg: str | None = _tasks.finish(_native.start_layout(self.dot))
        if svg is None:
            raise FileNotFoundError(
                "an SVG needs Graphviz's `dot`, which is not on the PATH: install Graphviz, or "
                "save the drawing as .dot"
            )
        return svg

    def save(self, path: PathLike) -> None:
        """Writes an .svg or a .dot file. It replaces no file but such a drawing."""
        file = _name_with_ending(path, ".svg", ".dot")
        _native.save_picture(file, self.svg if file.endswith(".svg") else self.dot)

    def __repr__(self) -> str:
        return "<layertap.Drawing: show it in a notebook, or save it as .svg or .dot>"

    def _repr_html_(self) -> str:
        # As an image, its ids stay out of the notebook, and no name in it is taken for a formula.
        try:
            data = base64.b64encode(self.svg.encode()).decode()
        except FileNotFoundError as error:
            return f"<p>{html.escape(str(error))}</p>"
        return f'<img alt="The graph of the model" src="data:image/svg+xml;base64,{data}"/>'


def view(
    model: Model | PathLike,
    images: Inputs,
    taps: Taps | None = None,
    *,
    column: str | None = None,
    box: Sequence[str] | None = None,
    member: str | None = None,
    exif: Exif = "apply",
    devices: str | Sequence[str] = "auto",
    precision: Precision = "f32",
    threads: int | None = None,
    batch_size: int | None = None,
    progress: bool | OnProgress = True,
    **options: Any,
) -> Page:
    """Shows the features of up to 200 photos or texts as pictures, on one page.

    By default the taps are the last block, its attention and "@embedding", or those of a saved
    extractor. `images` is as the `inputs` of `extract`, and so are the other arguments.
    """
    _selection.check_keywords("view", options, _selection.MODEL_KEYWORDS)
    running = _selection.Running.check(devices, precision, threads, batch_size, exif)
    display = _progress.display_for(progress)
    if isinstance(box, str):
        box = box.split(",")
    given = _sources.collect(images)
    gallery = {
        "executor": running.to_devices(),
        "apply_exif": running.apply_exif,
        "member": "" if member is None else _arguments.text("member", member),
        "box": [] if box is None else _arguments.texts("box", box),
    }
    whole = _selection.whole_model(model, options)
    if taps is None and options.get("return_nodes") is None and not whole._has_taps:
        taps = _native.usual_taps(whole._graph)
    narrowed = _selection.narrow(whole, taps, options)
    source = _sources.source_of(given, narrowed.takes_texts(), column)
    gallery |= {"column": source.column, "table_name": source.table_name}
    with _sources.in_temporary_folder(source) as paths:
        task = _native.start_view(narrowed, whole._origin.name, gallery | {"inputs": paths})
        return Page(_tasks.finish(task, display))


def draw(
    model: Model | PathLike,
    taps: Taps | None = None,
    *,
    depth: int | None = None,
    expand: str | Sequence[str] = (),
    roles: str | Sequence[str] = (),
    **options: Any,
) -> Drawing:
    """Draws a model's graph, with its taps and what they prune.

    Args:
        model: A `Model`, or what to load. An architecture needs no weights.
        taps: What to mark. What no tap needs is dimmed. By default, the model's outputs.
        depth: How many levels of scopes to show. By default, as many as stay readable.
        expand: Scopes of which every node is shown.
        roles: As for `Extractor`.
        **options: The keywords of `load`.
    """
    _selection.check_keywords("draw", options, _selection.LOAD_KEYWORDS)
    whole = _selection.whole_model(model, options, graph_only=True)
    dot = _native.draw(
        whole._graph,
        whole._origin.name,
        [] if taps is None else _taps.resolve(whole, taps, None),
        _arguments.texts("roles", roles),
        0 if depth is None else _arguments.count("depth", depth, 64),
        _arguments.texts("expand", expand),
    )
    return Drawing(dot)
