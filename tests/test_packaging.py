"""Installed outside the checkout, with the base dependencies alone."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.packaging


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_both_give_a_working_chat(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", str(ROOT))
    run(sys.executable, "-m", "venv", "fresh")
    pip, turnkeep, python = (str(tmp_path / "fresh" / "bin" / name) for name in ("pip", "turnkeep", "python"))
    for number, source in enumerate([str(next(Path("dist").glob("*.whl"))), f"git+{ROOT.as_uri()}"]):
        run(pip, "install", "--no-compile", source)
        chat = (turnkeep, "chat", "--user", f"user{number}")
        run(*chat, input="我对花生过敏\n")
        assert "花生" in run(*chat, input="我对什么过敏？\n")
        package = Path(run(python, "-c", "import turnkeep; print(turnkeep.__file__)").strip()).parent
        assert package.is_relative_to(tmp_path)
        assert (package / "py.typed").exists() and (package / "inspector" / "static" / "index.html").exists()
        for command in ("serve", "ui"):
            refused = subprocess.run([turnkeep, command], capture_output=True, text=True, timeout=120)
            assert refused.returncode == 1 and "pip install '.[serve]'" in refused.stderr
        run(pip, "uninstall", "--yes", "turnkeep")
