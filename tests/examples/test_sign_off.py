import json
import runpy
import shlex
import shutil
from pathlib import Path

from withstand.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "sign_off"


def test_the_sign_off_in_python_and_in_three_commands(tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    assert len(Path("sign_off.py").read_text().splitlines()) < 20
    runpy.run_path("sign_off.py")
    assert "in a Pipeline, examined as a forest" in capsys.readouterr().out

    commands = [line for line in Path("sign_off.sh").read_text().splitlines() if not line.startswith("#")]
    assert len(commands) == 3
    for command in commands:
        assert main(shlex.split(command.partition(" > ")[0])[1:]) == 0

    for folder in ("report", "signed"):
        report = json.loads(Path(folder, "report.json").read_text())
        assert report["passed"]
        assert report["baselines"][0]["differences"]["probabilistic"]["lower"] > 0
        assert report["groups"]["name"] == "site"
