"""A failing cache costs a compile and no more. The kernel is tiny, and each one made is new to its cache."""

import errno
import importlib.util
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from softclock import jit

SOURCE = "from softclock.jit import kernel\n@kernel\ndef scaled(x):\n    return FACTOR * x\nFACTOR = 3\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOFTCLOCK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(jit, "_said", set())
    monkeypatch.setattr(jit, "_cache_root", jit._cache_root.__wrapped__)
    monkeypatch.setattr(jit, "_source_digest", jit._source_digest.__wrapped__)
    Path("tiny.py").write_text(SOURCE)
    return tmp_path / "cache"


def compiles(value=7, factor=3):
    specification = importlib.util.spec_from_file_location("tiny", "tiny.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tiny", module := importlib.util.module_from_spec(specification))
        specification.loader.exec_module(module)
        assert module.scaled(value) == factor * value
    return not module.scaled.stats.cache_hits


def test_each_signature_is_compiled_once_until_the_source_changes():
    assert [compiles(7), compiles(0.5), compiles(7), compiles(0.5)] == [True, True, False, False]
    Path("tiny.py").write_text(SOURCE.replace("= 3", "= 40"))
    assert compiles(factor=40)


def test_a_damaged_entry_is_compiled_again_and_heals(cache):
    compiles()
    (path,), chance = cache.rglob("*.nbc"), random.Random(1)
    for length in (0, 20, 500, *[None] * 5):
        content = bytearray(path.read_bytes())
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        path.write_bytes(content[:length])
        assert [compiles(), compiles()] == [True, False]


def test_one_entry_cannot_pass_for_another(cache):
    compiles(7), compiles(0.5)
    first, second = cache.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    assert compiles(7) + compiles(0.5) == 1


def test_a_full_cache_is_named_once_and_still_read(cache, monkeypatch, caplog):
    def fill_up(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    compiles(7)
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert [compiles(0.5), compiles(0.5), compiles(7)] == [True, True, False]
    assert caplog.text.count(f"{cache}: No space left") == 1


def test_without_a_home_nothing_is_written(monkeypatch, caplog):
    monkeypatch.delenv("SOFTCLOCK_CACHE")
    monkeypatch.setattr(jit, "user_cache_path", lambda name: Path("~/.cache", name))
    assert compiles() and compiles()
    assert "no home folder" in caplog.text and not list(Path().rglob("*.nb?"))


def test_a_process_runs_with_a_cache_that_cannot_exist():
    environment = os.environ | {"SOFTCLOCK_CACHE": str(Path("tiny.py", "cache"))}
    command = [sys.executable, "-c", "import tiny; print(tiny.scaled(7))"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "21\n" and "set SOFTCLOCK_CACHE" in done.stderr and not list(Path().rglob("*.nb?"))
