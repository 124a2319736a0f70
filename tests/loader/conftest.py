import json

import pytest


@pytest.fixture
def source(new_database):
    return new_database("sqlite")


@pytest.fixture
def postgres(new_database):
    return new_database("postgres")


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its exit status, output and errors."""
    from haulage.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([*map(str, arguments)])
        return exit.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def saved(tmp_path):
    def save(document, name="job.json"):
        (tmp_path / name).write_text(document if isinstance(document, str) else json.dumps(document), encoding="utf-8")
        return tmp_path / name

    return save
