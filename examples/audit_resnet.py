"""Audit a pretrained ResNet from Hugging Face on a folder of images, under small rotations and shifts.

    pip install ".[torch]" transformers
    python examples/audit_resnet.py photos --out resnet-audit

An image in a subfolder that has the name of one of the model's classes, such as photos/daisy/1.jpg, takes that
label. Any other takes the model's own prediction, so for it the audit measures steadiness and not accuracy.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModelForImageClassification

import withstand as ws

SIDE, MARGIN = 224, 16  # ImageNet models see the central 224 pixels of 256
MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


class Classifier(torch.nn.Module):
    """Crops and normalises inside, so that sizes are in pixels from 0 to 1 and a warp's dark edge is cut off."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = AutoModelForImageClassification.from_pretrained(name)
        self.register_buffer("mean", torch.tensor(MEAN).reshape(3, 1, 1))
        self.register_buffer("spread", torch.tensor(SPREAD).reshape(3, 1, 1))
        self.names = [self.network.config.id2label[index] for index in range(self.network.config.num_labels)]
        # With its number, since ImageNet has two classes called "crane".
        self.classes_ = np.array([f"{name.split(',')[0]} ({index})" for index, name in enumerate(self.names)])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network((images[..., MARGIN:-MARGIN, MARGIN:-MARGIN] - self.mean) / self.spread).logits

    def index_of(self, folder: str) -> int | None:
        """The one class that a folder's name stands for."""
        wanted = folder.replace("_", " ").casefold()
        found = [index for index, name in enumerate(self.names) if wanted in name.casefold().split(", ")]
        return found[0] if len(found) == 1 else None


def read_image(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        square = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (SIDE + 2 * MARGIN,) * 2)
    return np.moveaxis(np.asarray(square, dtype=np.float32), -1, 0) / 255


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="microsoft/resnet-50", help="an ImageNet model's name or folder")
    parser.add_argument("--rotation", type=float, default=8, help="in degrees")
    parser.add_argument("--shift", type=float, default=4, help="in pixels")
    parser.add_argument("--rho", type=float, default=0.1)
    parser.add_argument("--draws", type=int, default=128, help="the most for one image")
    parser.add_argument("--budget", type=float, default=0.2, help="of the search for counterexamples")
    parser.add_argument("--out", type=Path, default=Path("resnet-audit"))
    given = parser.parse_args()

    suffixes = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
    paths = sorted(path for path in given.folder.rglob("*") if path.suffix.lower() in suffixes)
    if not paths:
        parser.error(f"there are no images in {given.folder}")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Classifier(given.model).eval().to(device)
    X, labels = np.stack([read_image(path) for path in paths]), []
    for row, path in enumerate(paths):
        index, source = model.index_of(path.parent.name), "its folder"
        if index is None:
            with torch.no_grad():
                index, source = (
                    int(model(torch.tensor(X[row : row + 1], device=device)).argmax()),
                    "the model",
                )
        labels.append(model.classes_[index])
        print(f"row {row}: {path} is {labels[-1]}, according to {source}")

    warp = ws.Warp.image(rotation=given.rotation, shift=given.shift)
    audit = ws.audit(model, X, labels, warp, rho=given.rho, draws=given.draws, budget=given.budget)
    print(audit)
    print("The report is", audit.save(given.out, brief=True))  # a full report repeats the audit


if __name__ == "__main__":
    main()
