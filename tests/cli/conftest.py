import gc
import sys
import warnings
from typing import NamedTuple

import pytest

from consumers.cli import main
from tests.stream.streams import labelled, samples, write_csv


class Ended(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def streamgda(capfd, monkeypatch, tmp_path):
    """Run the command in this process, in a folder that holds rows.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    write_csv(tmp_path / "rows.csv", labelled(samples(400)))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["streamgda", *line.split()])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        code = ended.value.code
        return Ended(1, out, f"{err}{code}\n") if isinstance(code, str) else Ended(code, out, err)

    return run
