import os
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture
def shared():
    """Real analyses, which belong to their authors and live beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("no ../shared folder")
    return SHARED


@pytest.fixture
def study(tmp_path, monkeypatch):
    from study import Study  # numpy must not load before its threads are set

    monkeypatch.chdir(tmp_path)
    return Study()


@pytest.fixture
def clean(study):
    return study.meaning(study.load())
