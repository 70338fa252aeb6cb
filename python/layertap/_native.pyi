from collections.abc import Sequence

version: str

class Model:
    def inputs(self) -> dict: ...
    def outputs(self) -> dict: ...
    def takes_images(self) -> bool: ...
    def notes(self) -> list: ...
    def nodes(self, pattern: str | None) -> list: ...
    def narrow(
        self,
        taps: list,
        roles: list,
        fit: str | None,
        resize: int | None,
        interpolation: str | None,
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
        channels: str | None,
        pixel_range: str | None,
        background: str | None,
    ) -> Model: ...
    def save(self, path: str) -> None: ...

class Runner:
    def __init__(
        self,
        model: Model,
        devices: str,
        threads: int,
        batch_size: int,
        precision: str,
        apply_exif: bool,
        max_pixels: int | None,
    ) -> None: ...
    def notes(self) -> list: ...
    def precision(self) -> str: ...
    def devices(self) -> list: ...
    def run_arrays(self, arrays: dict) -> dict: ...
    def run_images(
        self,
        images: list,
        first_number: int,
        skip_unreadable: bool,
    ) -> tuple: ...

def load(
    spec: str,
    weights: str,
    image_size: Sequence[int] | None,
    preprocess_like: str,
    input_shapes: dict,
    weights_key: str,
    model_args: dict,
    replaced: Sequence[bool],
    on_message: object,
) -> Model: ...
