"""Installs the package outside the checkout, and runs the README's first example."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from support import PACKAGE, examples_in


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def archive(folder):
    output_of(sys.executable, "-m", "build", "--sdist", "--outdir", folder, PACKAGE)
    (built,) = folder.glob("cachewall-*.tar.gz")
    return built


def git_url(folder):
    """Of a repository with the files as they are now, committed or not."""
    shutil.copytree(PACKAGE, folder / "clients/python", ignore=shutil.ignore_patterns("__pycache__"))
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "test"]):
        output_of(*git, *words)
    return f"git+{folder.as_uri()}#subdirectory=clients/python"


@pytest.mark.parametrize("source", [archive, git_url])
def test_the_first_example_runs_after_installing(source, tmp_path, url):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    output_of(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", source(tmp_path / "source"))
    example = examples_in(PACKAGE / "README.md")[0]
    printed = output_of(python, "-I", "-c", example, cwd=tmp_path, env=os.environ | {"REDIS_URL": url})
    old, new = ({"name": "lamp", "price": price} for price in (40, 35))
    assert printed == f"query 7\n{old}\n{old}\nquery 7\n{new}\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/cachewall/py.typed"))
    assert output_of(python, "-I", "-m", "cachewall.remove_keys", url, cwd=tmp_path).endswith(" keys removed\n")
