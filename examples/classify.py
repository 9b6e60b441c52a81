"""Classifies a photograph with pretrained ResNets, in stock JAX and through `jax_bridge.freeze`.

    python examples/classify.py [PHOTOGRAPH]

Needs huggingface_hub, safetensors and pillow, and scikit-learn for the default photograph.
"""

import json
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import jax_bridge
from jax_bridge.demo import plain
from jax_bridge.demo.resnet import RESNET18, RESNET50

MODELS = {"timm/resnet18.a1_in1k": RESNET18, "timm/resnet50.a1_in1k": RESNET50}
TOLERANCE = 1e-4

# timm's configurations do not name the ImageNet classes; this model's does.
_CLASS_NAMES_FROM = "microsoft/resnet-50"


@dataclass(frozen=True)
class Logits:
    stock: np.ndarray
    bridged: np.ndarray

    @property
    def largest_difference(self) -> float:
        return float(np.abs(self.bridged - self.stock).max())


def classify(model: str, photograph: Path | None = None) -> Logits:
    """Runs one of `MODELS` both ways, by default on scikit-learn's photograph of a temple."""
    photograph = photograph or Path(str(files("sklearn.datasets.images") / "china.jpg"))
    images = load_image(photograph, load_config(model)["pretrained_cfg"])
    weights = load_weights(model)
    fn = plain.model(MODELS[model])

    stock = jax.jit(fn)(weights, images)
    bridged = jax_bridge.freeze(fn, weights)(images)
    return Logits(np.asarray(stock)[0], np.asarray(bridged)[0])


def top_five(logits: np.ndarray) -> list[int]:
    return np.argsort(-logits)[:5].tolist()


def load_config(model: str) -> dict[str, Any]:
    return json.loads(Path(hf_hub_download(model, "config.json")).read_text())


def load_weights(model: str) -> dict[str, jax.Array]:
    """A PyTorch checkpoint in JAX's layouts: OIHW becomes HWIO, and (out, in) becomes (in, out)."""
    checkpoint = load_file(hf_hub_download(model, "model.safetensors"))
    return {
        name: jax.device_put(array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T)
        for name, array in checkpoint.items()
        if not name.endswith("num_batches_tracked")
    }


def load_image(path: Path, config: dict[str, Any]) -> np.ndarray:
    """The middle of a photograph as a normalised NHWC batch of one."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    side = min(image.size) * config["crop_pct"]
    left, top = (image.width - side) / 2, (image.height - side) / 2
    _, height, width = config["input_size"]
    image = image.resize(
        (width, height), Image.Resampling.BICUBIC, box=(left, top, left + side, top + side)
    )
    pixels = (np.asarray(image) / 255 - config["mean"]) / config["std"]
    return pixels[None].astype(np.float32)


def main(argv: list[str]) -> None:
    if len(argv) > 2:
        raise app.UsageError("Give at most one photograph.")
    photograph = Path(argv[1]) if len(argv) == 2 else None
    if photograph and not photograph.is_file():
        raise app.UsageError(f"{photograph} is not a file.")

    logging.set_verbosity(logging.WARNING)
    names = load_config(_CLASS_NAMES_FROM)["id2label"]
    for model in flags.FLAGS.model:
        logits = classify(model, photograph)
        probabilities = np.asarray(jax.nn.softmax(logits.bridged))
        print(model)
        for index in top_five(logits.bridged):
            print(f"  {probabilities[index]:6.1%}  {names[str(index)]}")
        print(f"  largest logit difference from stock JAX: {logits.largest_difference:.1e}")
        if not logits.largest_difference <= TOLERANCE:
            sys.exit(f"{model}: the logits differ from stock JAX's by more than {TOLERANCE:g}.")


if __name__ == "__main__":
    flags.DEFINE_multi_enum("model", list(MODELS), list(MODELS), "A model to run; may be repeated.")
    app.run(main)
