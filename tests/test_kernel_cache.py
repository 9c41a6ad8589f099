"""No edit runs stale code, and a failing cache costs a compile and no more.

The kernels are tiny, and each one made is new to its cache.
"""

import errno
import importlib.util
import os
import random
import shutil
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


def test_an_entry_that_cannot_be_unpickled_is_compiled_again(cache):
    compiles()
    (path,), content = cache.rglob("*.nbc"), b"csoftclock.moved\nState\n."
    path.write_bytes(jit._KernelCache._checksum(path, content) + content)
    assert [compiles(), compiles()] == [True, False]


KERNEL = "from softclock.jit import kernel\n{}\n@kernel\ndef answer():\n    return {}\n"
# The file of a callee or a constant, how a kernel imports it, and the name that it then has.
IMPORTS = [
    ("model/plain.py", "from softclock.model.plain import answer as callee", "callee()"),
    ("model/named.py", "from softclock.model import named", "named.answer()"),
    ("errors.py", "import softclock.errors", "softclock.errors.VALUE"),
    ("likelihood/aliased.py", "import softclock.likelihood.aliased as other", "other.answer()"),
    ("likelihood/indented.py", "if True:\n    from softclock.likelihood.indented import VALUE", "VALUE"),
    ("model/clocks/__init__.py", "from softclock.model.clocks import answer as callee", "callee()"),
    ("sampling/relative.py", "from .relative import VALUE", "VALUE"),
    ("sampling/late.py", "import importlib\nlate = importlib.import_module('softclock.sampling.late')", "late.VALUE"),
]


def write(name, text):
    (path := Path("softclock", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_value(name, value):
    write(name, KERNEL.format(f"VALUE = {value}", "VALUE") if "/" in name else f"VALUE = {value}\n")


@pytest.fixture
def run():
    """Runs a script on a copy of the package that has only the cache. `show` prints answers, with * if compiled."""
    Path("softclock").mkdir()
    for name in ("__init__.py", "jit.py", "sources.py"):
        shutil.copy(Path(jit.__file__).with_name(name), "softclock")
    prelude = """
import importlib, pathlib, softclock
def show(*names):
    for name in names:
        answer = importlib.import_module(f"softclock.{name}").answer
        print(answer(), end=" " if answer.stats.cache_hits else "* ")
def edit(name, old, new):
    (path := pathlib.Path("softclock", name)).write_text(path.read_text().replace(old, new))
"""

    def run(script):
        environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
        command = [sys.executable, "-B", "-c", prelude + script]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    return run


def test_an_edit_is_seen_through_every_style_of_import(run):
    for number, (name, statement, use) in enumerate(IMPORTS):
        write_value(name, 1)
        write(f"sampling/user{number}.py", KERNEL.format(statement, use))
    users = [f"sampling.user{number}" for number in range(len(IMPORTS))]
    assert [run(f"show(*{users})") for _ in range(2)] == [["1*"] * len(users), ["1"] * len(users)]
    for (name, *_), user in zip(IMPORTS, users, strict=True):
        write_value(name, 2)
        assert run(f"show({user!r})") == ["2*"], name
        write_value(name, 1)


def test_an_edit_recompiles_only_its_layer_and_those_above(run):
    for value, part in enumerate(("model", "sampling", "penalized")):
        write_value(f"{part}/__init__.py", value)  # kernels of one name, on one line
    script = "show('model', 'sampling', 'penalized')"
    assert run(script) == ["0*", "1*", "2*"]
    write("reporting/page.py", "")
    assert run(script) == ["0", "1", "2*"]
    write("sampling/moves/ages.py", "")
    assert run(script) == ["0", "1*", "2*"]


def test_kernels_of_one_name_and_line_do_not_share_an_entry(run):
    write_value("model/first.py", 1), write_value("model/second.py", 2)
    assert run("show('model.first', 'model.second')") == ["1*", "2*"]


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        ("import softclock.errors; {edit}", "1*"),
        ("import softclock.model.user; {edit}", "1*"),
        ("import softclock.jit; {edit}", "2*"),
        ("import softclock.model.user as user; {edit}; [*map(importlib.reload, (softclock.errors, user))]", "2*"),
    ],
)
def test_an_edit_during_a_process_leaves_no_wrong_entry(run, script, answer):
    write_value("errors.py", 1)
    write("model/user.py", KERNEL.format("from softclock.errors import VALUE", "VALUE"))
    assert run(script.format(edit="edit('errors.py', '1', '2')") + "; show('model.user')") == [answer]
    for value in (2, 1):
        write_value("errors.py", value)
        assert run("show('model.user')")[0].rstrip("*") == str(value)


def test_reordering_the_fields_of_a_later_layers_argument_is_seen(run):
    write("model/user.py", "from softclock.jit import kernel\n@kernel\ndef age(rows):\n    return rows[0].age\n")
    imports = "from softclock.model.user import age; from softclock.sampling.row import Row"
    for fields in ("age rate", "rate age"):
        write("sampling/row.py", f"from collections import namedtuple\nRow = namedtuple('Row', {fields!r})\n")
        assert run(f"{imports}; print(age((Row(age=1, rate=2),)))") == ["1"]
