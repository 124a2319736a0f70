"""The manual's commands run, its links lead somewhere, and it leaves out no option."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from haulage.cli import haulage
from haulage.job.json_schema import job_schema

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))}
MANUAL = "\n".join(PAGES.values())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / page], re.DOTALL)


def test_every_command_and_flag_is_documented():
    context = click.Context(haulage)
    for name in haulage.list_commands(context):
        assert re.search(rf"(haulage |`){name}\b", MANUAL), name
        for parameter in haulage.get_command(context, name).params:
            if isinstance(parameter, click.Option):
                assert any(re.search(rf"{flag}(?![\w-])", MANUAL) for flag in parameter.opts), (
                    f"{name} {parameter.opts}"
                )


def test_every_job_key_and_choice_is_documented():
    schema = job_schema()
    definitions = [schema, *schema["$defs"].values()]
    words = [key for definition in definitions for key in definition.get("properties", ())]
    words += [
        choice
        for definition in definitions
        for option in definition.get("anyOf", ())
        for choice in option.get("enum", ())
    ]
    assert "TableSliceMinMB" in words and "HighestKey" in words
    assert not {word for word in words if not re.search(rf'[`"]{re.escape(word)}[`"]', MANUAL)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        linked = (page.parent / path).resolve() if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[linked], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor


def test_the_examples_run_in_the_demos_folder(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def shell(line, folder=tmp_path / "haulage-demo"):
        done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"

    shell("haulage demo", tmp_path)
    lines = [
        line[2:]
        for page in ("README.md", "docs/commands.md")
        for block in blocks(page, "console")
        for line in block.splitlines()
        if line.startswith("$ ")
    ]
    assert len(lines) > 6
    (tmp_path / "haulage-demo/example.json").write_text(blocks("docs/jobs.md", "json")[0])
    (tmp_path / "haulage-demo/example.py").write_text(blocks("docs/commands.md", "python")[0])
    for line in (*lines, "haulage run example.json", "python example.py"):
        shell(line)
