import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.torch.networks import DEVICES, linear, torch
from withstand.torch import certification_log, certified_accuracy, plot_certified_accuracy

# The plane 3a + 4b = 0, whose smoothing is itself: a row's true radius is its distance.
PLANE = ([3, 4], 0)
DISTANCES = np.array([0.8, -0.4, 0.0, 0.3])
X = DISTANCES[:, None] * [0.6, 0.8]


@pytest.mark.parametrize("device", DEVICES)
def test_the_log_has_the_papers_columns_and_nearly_the_true_radii(tmp_path, device):
    smoothed = ws.SmoothedClassifier(linear(*PLANE).to(device), ws.Gaussian(0.5))
    log = certification_log(smoothed, X, [1, 0, 1, 0], tmp_path / "log.tsv", draws=20_000)
    assert (
        (tmp_path / "log.tsv")
        .read_text()
        .startswith("idx\tlabel\tpredict\tradius\tcorrect\ttime\n0\t1\t1\t0.7")
    )
    assert log["predict"].tolist() == [1, 0, -1, 1] and log["correct"].tolist() == [1, 1, 0, 0]
    assert np.all((log["radius"] <= np.abs(DISTANCES)) & (log["radius"] > np.abs(DISTANCES) - 0.05))
    assert np.array_equal(log["radius"], smoothed.certify(X, draws=20_000).radius)


def test_radii_are_too_large_no_more_often_than_alpha():
    rows = 0.3 * np.array([0.6, 0.8]) + np.linspace(-1, 1, 1000)[:, None] * [0.8, -0.6]
    radii = ws.SmoothedClassifier(linear(*PLANE), ws.Gaussian(0.5)).certify(rows, alpha=0.1, draws=500).radius
    assert 0.03 < np.mean(radii > 0.3) < 0.125


def test_a_label_of_minus_one_is_not_an_abstention():
    module = linear(*PLANE)
    module.classes_ = [-1, 1]
    data = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor([1, -1, -1, -1]))
    log = certification_log(ws.SmoothedClassifier(module, ws.Gaussian(0.5)), data, draws=1000)
    assert log[["label", "predict", "correct"]].values.tolist() == [
        [1, 1, 1],
        [0, 0, 1],
        [0, -1, 0],
        [0, 1, 0],
    ]


def test_a_box_is_logged_in_its_own_norm():
    log = certification_log(ws.SmoothedClassifier(linear(*PLANE), ws.Box(0.1), 4.0), X[:1], [1], draws=5000)
    assert 0.1 < log["radius"][0] <= 0.8 * 5 / 7


def test_brightness_is_certified_in_its_parameter_and_rotation_is_not():
    module, image = linear(np.ones(16) / 16, -0.5), np.full((1, 4, 4), 0.8)
    brightness = ws.Warp.image(brightness=0.2)
    noise = ws.Warp(brightness.function, ws.Gaussian(0.2))
    certificate = ws.SmoothedClassifier(module, brightness, noise=noise).certify(
        image, largest=True, draws=9999
    )
    assert certificate.certified[0] and 0.27 < certificate.radius[0] <= 0.3
    with pytest.warns(UserWarning, match="no row can be certified"):
        assert not ws.SmoothedClassifier(module, ws.Warp.image(rotation=5)).certify(image).certified[0]


def test_the_plot_steps_down_at_each_right_rows_radius(tmp_path):
    log = pd.DataFrame({"radius": [0.5, 0.2, 0.9, 0.0], "correct": [1, 1, 0, 0], "time": "0:00:15.4"})
    log.to_csv(tmp_path / "theirs.tsv", sep="\t")
    figure = plot_certified_accuracy({"ours $\\": log, "_theirs": tmp_path / "theirs.tsv"})
    figure.savefig(tmp_path / "plot.png")
    assert [line.get_xydata().tolist() for line in figure.axes[0].lines] == [
        [[0, 0.5], [0.2, 0.5], [0.5, 0.25], [0.5, 0]]
    ] * 2
    assert figure.axes[0].lines[0].get_drawstyle() == "steps-pre" and len(figure.axes[0].collections) == 2
    assert certified_accuracy(log, [0, 0.2, 0.21, 0.5, 0.51])["accuracy"].tolist() == [
        0.5,
        0.5,
        0.25,
        0.25,
        0,
    ]


def test_the_curves_limits_hold_at_all_radii_at_once():
    """Four rows in five are right, with true radii even on [0, 1]. A tenth of the logged radii are far too large."""
    rng, radii, alpha = np.random.default_rng(0), np.linspace(0, 1, 50), 0.1
    truth, misses = 0.8 * (1 - radii), []
    for _ in range(150):
        logged = np.where(rng.random(400) < alpha, 2.0, rng.random(400))
        log = pd.DataFrame({"radius": logged, "correct": rng.random(400) < 0.8})
        paid, unpaid = (certified_accuracy(log, radii, confidence=0.8, alpha=each) for each in (alpha, 0))
        procedure = 0.9 * truth + 0.08
        missed = np.any(paid["lower"] > truth) or np.any(paid["upper"] < procedure)
        misses.append([missed, np.any(unpaid["lower"] > truth)])
    assert np.mean(misses, axis=0)[0] <= 0.2 < np.mean(misses, axis=0)[1]


def on_a_slope(count):
    return torch.utils.data.TensorDataset(
        torch.tensor(np.linspace(0.1, 0.6, count)[:, None] * [0.6, 0.8]), torch.ones(count, dtype=torch.int64)
    )


def test_the_log_keeps_the_data_sets_indices():
    data, smoothed = on_a_slope(12), ws.SmoothedClassifier(linear(*PLANE), ws.Gaussian(0.5))
    whole = certification_log(smoothed, data, draws=300).set_index("idx")["radius"]
    subset = torch.utils.data.Subset(torch.utils.data.Subset(data, range(1, 12, 2)), [5, 0, 2])
    frame = pd.DataFrame(data.tensors[0].numpy())[::5]
    for rows, y, wanted in (
        (subset, None, [1, 5, 11]),
        (torch.utils.data.DataLoader(subset, batch_size=2, shuffle=True), None, [1, 5, 11]),
        (torch.utils.data.DataLoader(data, sampler=[7, 3]), None, [3, 7]),
        (frame, [1] * 3, [0, 5, 10]),
    ):
        log = certification_log(smoothed, rows, y, draws=300).set_index("idx")
        assert log["radius"].sort_index().equals(whole[wanted])


def test_a_log_is_written_as_it_goes_and_resumes(tmp_path):
    data, path, seen = on_a_slope(6), tmp_path / "log.tsv", []
    smoothed = ws.SmoothedClassifier(linear(*PLANE), ws.Gaussian(0.5))
    whole = certification_log(smoothed, data, draws=500).drop(columns="time")

    def stop_after_three(count):
        seen.append(len(path.read_text().splitlines()))
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        certification_log(smoothed, data, None, path, draws=500, progress=stop_after_three, resume=True)
    assert seen == [2, 3, 4]
    path.write_text(partial := path.read_text() + "3\t1\t1\t0.")
    for other, rows, draws in (
        (smoothed, data, 600),
        (ws.SmoothedClassifier(linear([3, 4], -0.2), ws.Gaussian(0.5)), data, 500),
        (smoothed, torch.utils.data.Subset(data, [0, 1, 5]), 500),
    ):
        with pytest.raises(ws.InputError, match="cannot resume"):
            certification_log(other, rows, None, path, draws=draws, resume=True)
    with pytest.raises(ws.InputError, match="draws"):
        certification_log(smoothed, data, None, path, draws=0)
    assert path.read_text() == partial

    steps = []
    resumed = certification_log(smoothed, data, None, path, draws=500, progress=steps.append, resume=True)
    assert steps == [3, 1, 1, 1] and resumed.drop(columns="time").equals(whole)
    assert pd.read_csv(path, sep="\t", converters={"radius": float}).drop(columns="time").equals(whole)


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ws.InputError, match="needs a smoothed classifier"):
        certification_log(linear(*PLANE), X, [0] * 4)
    with pytest.raises(ws.InputError, match="one radius"):
        certification_log(ws.SmoothedClassifier(linear(*PLANE), ws.Box([1, 2])), X, [0] * 4)
    with pytest.raises(ws.InputError, match="cannot read"):
        plot_certified_accuracy(tmp_path / "absent.tsv")
    with pytest.raises(ws.InputError, match="numeric radius"):
        plot_certified_accuracy(pd.DataFrame({"radius": [1]}))
