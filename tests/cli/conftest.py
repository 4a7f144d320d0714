import pytest
from typer.testing import CliRunner

from drdv_fl.cli.main import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(line, *more, code=0):
        result = CliRunner().invoke(app, [*line.split(), *map(str, more)])
        assert result.exit_code == code and isinstance(result.exception, SystemExit | None), result.output
        return " ".join(result.output.split())

    return invoke
