"""Installed outside the checkout, `berth run` binds a pod."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from scheduler.testing import make_node, make_pod

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of its own, so that uncommitted work is tested too."""
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    caches = shutil.ignore_patterns("__pycache__")  # other processes rename files in there
    shutil.copytree(ROOT / "scheduler", folder / "scheduler", ignore=caches)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", *identity, "-c", "commit.gpgsign=false", "commit", "-m", "test", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_berth_binds_a_pod(sandbox, tmp_path, source):
    home, built = tmp_path / "home", tmp_path / "built"
    built.mkdir()
    venv.create(home)
    python = home / "bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        source(built),
        cwd=home,
    )
    # The dependencies are borrowed. A plain path entry does not bring the checkout along.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in run(python, "-c", "import scheduler; print(scheduler)", cwd=home)

    sandbox.create_many([make_node("n"), make_pod("web")])
    sandbox.start("berth", [home / "bin/berth", "run", "--port=0"])
    assert sandbox.wait_until_bound("web") == "n"
