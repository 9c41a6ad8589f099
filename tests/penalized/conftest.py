import pytest
from penalized.samples import CONFIGURATION, NEXUS, TREE

from softclock.parallel import Executor


@pytest.fixture
def executor():
    with Executor(1) as executor:
        yield executor


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with one small analysis in treePL's form and in r8s's."""
    monkeypatch.chdir(tmp_path)
    for name, text in (("tree.nwk", TREE), ("dates.cfg", CONFIGURATION), ("dates.nex", NEXUS)):
        (tmp_path / name).write_text(text)
    return tmp_path
