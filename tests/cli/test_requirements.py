import json

import pytest

from tests.cli.conftest import parts


@pytest.fixture
def audit(trained):
    return "audit", trained / "run/model.withstand", trained / "run/held_out.csv", "--brief"


def test_classes_groups_and_the_largest_scale(audit, withstand):
    wanted = ["recall[-poor].worst_case>=0.4", "balanced.clean>=0.6", "every_group.average>=0.99"]
    command = [*audit, "--by", "rushed", "--largest-scale", *(f"--require={each}" for each in wanted)]
    found = json.loads(withstand(*command, "--json", status=1).out)
    assert [each["passed"] for each in found["requirements"]] == [True, True, False]
    first, second, third = (each["scale"] for each in found["largest_scales"])
    assert 1 <= first < second and third is None
    printed = withstand(*command, status=1).out
    assert f"Largest scale for {wanted[0]}: {first:g} times the errors." in printed
    assert "recall of -poor" in printed and "majority class" in printed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--require every_group.clean>=0.5", "--by"),
        ("--require recall[poor].clean>=0.5", "did you mean '-poor'"),
        ("--require clean>=0.5 --unlabelled", "without labels"),
        ("--require balanced.average>=0.5 --unlabelled --within 0.1", "no classes"),
        ("--largest-scale", "needs a --require"),
    ],
)
def test_bad_requirements_cost_no_audit(audit, refusal, monkeypatch, options, cause):
    monkeypatch.setattr("withstand.workflows.auditor.audit_chunks", None)
    assert cause in refusal(*audit, *options.split())


def test_the_training_file_never_passes(audit, trained, withstand):
    command = [*audit[:2], trained / "parts.csv", "--brief"]
    assert json.loads(withstand(*command, "--json").out)["trained_on_rows"]
    printed = withstand(*command, "--require", "clean>=0.1", status=1).out
    assert "PASS" not in printed and "FAIL  clean>=0.1" in printed and "trained on these rows" in printed


def test_a_group_that_is_not_held_out_cannot_pass(tmp_path, withstand):
    table = parts(100)[["area", "grade"]].assign(batch=[1] + [2] * 99)
    table.to_csv(tmp_path / "parts.csv", index=False)
    command = (
        f"train {tmp_path}/parts.csv --target grade --radius 0.1 --learner tree --brief --out {tmp_path}"
    )
    printed = withstand(*command.split(), "--by=batch", "--require=every_group.clean>=0.1", status=1).out
    assert "No row is in group '1" in printed
