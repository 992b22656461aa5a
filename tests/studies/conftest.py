import shutil
from pathlib import Path

import pytest
from rigs import MODELS

PROJECT = Path(__file__).parent / "project"


@pytest.fixture
def project(tmp_path):
    """A user's folder: lag.toml, in which a constant drives a first-order lag, and its files."""
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(MODELS / "Smooth.mo", tmp_path)
    return tmp_path
