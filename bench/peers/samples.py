"""Real photos and paragraphs, from what the peers' environment installs."""

import random
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import skimage.data
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

PHOTOS = (
    *("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png"),
    *("hubble_deep_field.jpg", "ihc.png", "retina.jpg", "camera.png", "coins.png", "moon.png"),
    *("brick.png", "grass.png", "clock_motion.png"),
)


def photos(seed: int, mean: tuple[float, ...], std: tuple[float, ...]) -> torch.Tensor:
    """Two random square crops of each of 16 photos, normalised at 224×224."""
    folder = Path(skimage.data.__file__).parent
    whole = [Image.open(folder / name).convert("RGB") for name in PHOTOS]
    whole += map(Image.fromarray, load_sample_images().images)
    chance = random.Random(seed)
    crops = []
    for photo in 2 * whole:
        side = int(min(photo.size) * chance.uniform(0.5, 1))
        left, top = (chance.randint(0, length - side) for length in photo.size)
        box = (left, top, left + side, top + side)
        crops.append(np.asarray(photo.resize((224, 224), Image.Resampling.BICUBIC, box)))
    pixels = (np.stack(crops) / 255 - mean) / std
    return torch.from_numpy(pixels).float().permute(0, 3, 1, 2).contiguous()


def paragraphs() -> list[str]:
    """The prose of Python's language reference, a paragraph on each line, in a random order."""
    blocks = (block for topic in topics.values() for block in topic.split("\n\n"))
    prose = {" ".join(block.split()) for block in blocks if block[:1].isalpha()}
    chosen = sorted(text for text in prose if len(text.split()) >= 12)
    random.Random(0).shuffle(chosen)
    return chosen
