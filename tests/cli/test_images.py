import json

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.cli.conftest import run
from tests.torch.networks import labelled, linear, nn, perceptron, torch

QUICK = ["--allow-pickle", "--rho", "0.2", "--draws", "64"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A network on 3 × 6 × 6 images that is exported for batches of 64, and images of bytes, channels last."""
    folder, module = tmp_path_factory.mktemp("network"), perceptron(108).eval()
    pixels = np.random.default_rng(0).integers(0, 256, (12, 6, 6, 3), dtype=np.uint8)
    X = torch.tensor(np.moveaxis(pixels, -1, 1) / 255, dtype=torch.float32)
    y = module(X).argmax(dim=1).numpy()
    torch.export.save(torch.export.export(module, (torch.zeros(64, 3, 6, 6),)), folder / "net.pt2")
    np.savez(folder / "data.npz", X=pixels, y=y)
    np.savez(folder / "objects.npz", X=pixels.astype(object), y=y)
    np.savez(folder / "unnamed.npz", pixels, y)
    np.savez(folder / "small.npz", X=pixels[:, :5], y=y)
    for name in ("text.pt2", "text.npz"):
        (folder / name).write_text("no archive")
    (folder / "archive.pt2").write_bytes((folder / "data.npz").read_bytes())
    return folder, module, np.moveaxis(pixels, -1, 1) / 255, y


def audit(folder, *flags, model="net.pt2", data="data.npz"):
    return run("audit", folder / model, folder / data, *flags)


@pytest.mark.parametrize(
    ("flags", "perturbation"),
    [
        (["--radius", "0.3", "--bounds", "0,1"], ws.Box(0.3, bounds=(0, 1))),
        (["--radius", "2", "--norm", "2"], ws.Ball(2.0)),
        (["--rotation", "20", "--shift", "1"], ws.Warp.image(rotation=20, shift=1)),
    ],
)
def test_the_command_agrees_with_the_library(files, tmp_path, flags, perturbation):
    folder, module, X, y = files
    outcome = audit(folder, *QUICK, "--divide", "255", *flags, "--out", tmp_path)
    assert outcome.status == 0, outcome.err
    expected, rows = (
        ws.audit(module, X, y, perturbation, rho=0.2, draws=64),
        pd.read_csv(tmp_path / "rows.csv"),
    )
    assert rows["error_mass"].any() and np.allclose(rows["error_mass"], expected.rows["error_mass"])
    assert rows["verdict"].tolist() == expected.rows["verdict"].tolist()
    assert 'alt="Its counterexample"' in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_it_certifies_a_sample_of_the_rows_under_their_own_numbers(files, tmp_path):
    folder, module, X, y = files
    flags = ["--divide", "255", "--sigma", "0.1", "--certify", "500", "--rows", "5", "--alpha", "0.01"]
    assert audit(folder, *QUICK, *flags, "--out", tmp_path).status == 0
    log = pd.read_csv(tmp_path / "certification.tsv", sep="\t")
    expected = ws.SmoothedClassifier(module, ws.Gaussian(0.1)).certify(X[log["idx"]], 0.01, draws=500)
    assert len(log) == 5 and np.array_equal(log["label"], y[log["idx"]])
    assert expected.radius.any() and np.allclose(log["radius"], expected.radius)
    assert (tmp_path / "certification.png").read_bytes().startswith(b"\x89PNG")


def test_a_certification_that_was_stopped_keeps_its_rows_and_resumes(files, tmp_path, monkeypatch):
    flags = [*QUICK, "--divide", "255", "--sigma", "0.1", "--certify", "500", "--out", tmp_path / "new"]
    calls, certify, path = [], ws.SmoothedClassifier.certify, tmp_path / "new" / "certification.tsv"

    def stopping(*arguments, **keywords):
        calls.append(1)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return certify(*arguments, **keywords)

    monkeypatch.setattr(ws.SmoothedClassifier, "certify", stopping)
    assert audit(files[0], *flags).status == 130
    kept = path.read_text()
    assert pd.read_csv(path, sep="\t")["idx"].tolist() == list(range(7))
    assert audit(files[0], *flags, "--resume").status == 0
    assert path.read_text().startswith(kept) and len(pd.read_csv(path, sep="\t")) == 12
    assert len(calls) == 8 + 2 + 5  # two kept rows are checked
    assert "needs --certify" in audit(files[0], *QUICK, "--sigma", "0.1", "--resume").err


def test_a_probability_from_a_network_with_a_free_batch_size_and_named_classes(tmp_path):
    module = linear(np.arange(16) - 7.5, 0).eval()
    X, y = labelled(module, 9, 16)
    sizes = ({0: torch.export.Dim("batch", min=4, max=50)},)
    program = torch.export.export(nn.Sequential(module, nn.Sigmoid()), (X,), dynamic_shapes=sizes)
    torch.export.save(program, tmp_path / "net.pt2")
    np.savez(tmp_path / "data.npz", scans=X, truth=np.array(["no", "yes"])[y])
    flags = ["--target", "truth", "--classes", "no,yes", "--shape", "4,4", "--shift", "0.01", "--json"]
    outcome = audit(tmp_path, *QUICK, *flags, "--require", "clean>=0.99")
    assert outcome.status == 1 and json.loads(outcome.out)["clean"]["value"] == 1


def test_nothing_is_loaded_without_consent(files, monkeypatch):
    monkeypatch.setattr(torch.export, "load", pytest.fail)
    outcome = audit(files[0], "--radius", "1")
    assert outcome.status == 2 and "--allow-pickle" in outcome.err


@pytest.mark.parametrize(
    ("flags", "names", "message"),
    [
        ([], {}, "give --radius, --sigma"),
        (["--radius", "1", "--shift", "1"], {}, "one kind of perturbation"),
        (["--radius", "1", "--bounds", "0,1"], {}, "--divide 255"),
        (["--radius", "1", "--bounds", "low"], {}, "--bounds must be"),
        (["--sigma", "1", "--bounds", "0,255"], {}, "inside the network"),
        (["--radius", "1", "--shape", "5,5"], {}, "do not make the shape"),
        (["--radius", "1", "--target", "z"], {}, "no array 'z'"),
        (["--radius", "1", "--classes", "a,b"], {}, "has 3 classes"),
        (["--radius", "1"], {"data": "objects.npz"}, "cannot read"),
        (["--radius", "1"], {"data": "text.npz"}, "cannot read"),
        (["--radius", "1"], {"data": "unnamed.npz"}, "the arrays X and y"),
        (["--radius", "1"], {"data": "small.npz"}, "takes inputs of shape (3, 6, 6)"),
        (["--radius", "1"], {"data": "table.csv"}, "an .npz file"),
        (["--radius", "1"], {"model": "weights.pt"}, "torch.export.save"),
        (["--radius", "1"], {"model": "text.pt2"}, "not an exported network"),
        (["--radius", "1"], {"model": "archive.pt2"}, "cannot load"),
        (["--shift", "1"], {"model": "model.json", "data": "table.csv"}, "not for a table"),
    ],
)
def test_bad_input_gets_one_line(files, flags, names, message):
    outcome = audit(files[0], *QUICK, *flags, **names)
    assert outcome.status == 2 and message in outcome.err and len(outcome.err.splitlines()) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ["net.pt2", "net.onnx"])
def test_a_saved_network_is_proved_as_its_module_is(files, tmp_path, model):
    folder, module, X, y = files
    torch.onnx.export(module, torch.zeros(1, 3, 6, 6), folder / "net.onnx", dynamo=False)
    flags = ["--divide", "255", "--radius", "0.02", "--classes", "a,b,c", "--out", tmp_path]
    outcome = audit(folder, *QUICK, *flags, model=model)
    assert outcome.status == 0, outcome.err
    expected = ws.verify(module, X, y, ws.Box(0.02)).verdict
    assert set(expected) == {"proved", "broken"}
    assert pd.read_csv(tmp_path / "rows.csv")["verdict"].tolist() == expected.tolist()
