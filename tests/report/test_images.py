import base64
import io

import numpy as np
import pytest
from PIL import Image

import withstand as ws
from withstand.report.images import gallery

DARK, LIGHT = "<b>dark</b>", "light"


def shade(images):
    return np.where(images.reshape(len(images), -1)[:, 0] > 0.5, LIGHT, DARK)


def audit_of(shape, perturbation):
    X = np.array([0.1, 0.4, 0.55, 0.9]).reshape(4, *[1] * len(shape)) * np.ones(shape)
    return ws.audit(shade, X, shade(X), perturbation, rho=0.1)


def pixels(address):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


@pytest.mark.parametrize("shape", [(5, 6), (1, 5, 6), (3, 5, 6), (5, 6, 3)])
def test_the_pictures_are_the_fragile_images_and_their_counterexamples(shape):
    audit = audit_of(shape, ws.Box(0.2))
    first, second = gallery(audit).exhibits
    assert (first.row, first.label, first.becomes, second.row) == (2, LIGHT, DARK, 1)
    assert pixels(first.original).shape[:2] == (5, 6) and np.all(pixels(first.original) == 140)
    point = audit.counterexamples[2]
    expected = np.moveaxis(point, 0, -1) if shape == (3, 5, 6) else point.squeeze()
    assert np.abs(pixels(first.counterexample) / 255 - expected).max() < 0.002


def test_there_is_no_gallery_without_images_or_fragile_rows():
    assert gallery(audit_of((30,), ws.Box(0.2))) is None
    assert gallery(audit_of((2, 30), ws.Box(0.2))) is None
    assert gallery(audit_of((5, 6), ws.Box(0.01))) is None


@pytest.mark.parametrize(("perturbation", "pictures"), [(ws.Box(0.2), 6), (ws.Gaussian(0.05), 2)])
def test_the_page_shows_them_and_keeps_labels_as_text(tmp_path, perturbation, pictures):
    page = audit_of((5, 6), perturbation).save(tmp_path).read_text(encoding="utf-8")
    assert page.count('<img src="data:image/png') == pictures
    assert DARK not in page and "&lt;b&gt;dark" in page
