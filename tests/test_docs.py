"""The examples in README.md and docs/ run as they are written, and the pages' links lead somewhere.

A page's blocks run in order, in a folder that starts with the user's own files and no model.
"""

import json
import re
import shlex
import shutil
import threading
import tomllib
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import typer
from reference import with_generated_parts
from stand_ins import write_stand_ins

import neuralcf
from neuralcf.cli import main
from neuralcf.cli.app import build_app
from neuralcf.experiments.tuning.search import Search
from neuralcf.serving import server
from neuralcf.training.trainer import StagePlan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(build_app()).commands

NOT_RUN = {
    r"make ": "it installs packages, or runs this suite",
    r"pip install ": "it installs packages",
    r"source \.venv/": "the suite runs in its own environment",
    r"python benchmarks/": "it takes minutes, on real data",
    r"docker ": "it needs Docker",
    r"head=\$\(scontrol |srun ": "it needs Slurm",
    r"neuralcf .* --workers ": "each worker takes seconds to start; tests/training/distributed runs them",
    r"export-stock ": "it stands for the reader's own program",
}
"""How a line starts, and why it is only checked. Any other must be `neuralcf`, `curl`, `cp` or `mv`."""
HARMLESS = r".* loses to |.*'nobody'"
"""The warnings that an example may give. One step on a tiny log learns little, and nobody is a stranger."""
OTHERS_FLAGS = {"--no-deps", "--build-arg", "--dist", "--final", "--max-restarts", "--preload", "--rdzv-conf"}
FIRST_MODELS = {}
"""The bytes of the model that each page's first command wrote, by that command."""

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", text_of(page))


def examples(page):
    """Each Python block and each shell command, as (language, line number, text)."""
    text = text_of(page)
    for block in FENCE.finditer(text):
        language, first = block[1], text.count("\n", 0, block.start(2)) + 1
        assert language in ("sh", "bash", "python", "json", "toml", "text", "js"), (
            f"{page.name}:{first}: which language?"
        )
        if language == "python":
            yield "python", first, block[2]
        elif language == "toml":
            tomllib.loads(block[2])
            if saved := re.search(r"Save this as `(\S+)`:\s*\Z", text[: block.start()]):
                Path(saved[1]).write_text(block[2])
        elif language in ("sh", "bash"):
            for line in re.finditer(r"^[^#\n](?:\\\n|.)*", block[2], re.MULTILINE):
                yield "sh", first + block[2].count("\n", 0, line.start()), line[0].replace("\\\n", " ")


def parse(args):
    COMMANDS[args[0]].make_context(args[0], args[1:]).close()


def check_without_running(words):
    """What such a line names in this project must exist."""
    if words[0] == "make":
        assert set(words[1:]) <= set(re.findall(r"^([\w-]+):", text_of(ROOT / "Makefile"), re.MULTILINE))
    elif words[0] == "pip":
        extras = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
        for named in re.findall(r"\.\[(.*?)\]", " ".join(words)):
            assert set(named.split(",")) <= set(extras)
    elif words[:2] == ["docker", "run"]:
        entry = json.loads(re.search(r"^ENTRYPOINT (.*)", text_of(ROOT / "Dockerfile"), re.MULTILINE)[1])
        parse(entry[1:] + words[words.index("neuralcf") + 1 :])
    elif words[0] != "docker" and "neuralcf" in words:
        parse(words[words.index("neuralcf") + 1 :])


class Reader:
    """Types a page's examples, one after another."""

    def __init__(self, page, capsys):
        self.page, self.capsys = page, capsys
        self.names = {} if "import neuralcf" in text_of(page) else {"neuralcf": neuralcf}
        self.servers = ExitStack()
        self.urls = {}
        self.has_begun = False

    def python(self, line, code):
        if "sentence_transformers" in code:  # it downloads a model
            compile(code, self.page, "exec")
            return
        with warnings.catch_warnings():
            warnings.simplefilter("error", neuralcf.NeuralCFWarning)
            warnings.filterwarnings("ignore", HARMLESS)
            exec(compile("\n" * (line - 1) + code, self.page, "exec"), self.names)

    def sh(self, line, command):
        words = shlex.split(command, comments=True)
        try:
            if any(re.match(start, command) for start in NOT_RUN):
                check_without_running(words)
            elif words[0] == "curl":
                self.curl(*words[1:])
            elif words[0] in ("cp", "mv"):
                {"cp": shutil.copy, "mv": shutil.move}[words[0]](*words[1:])
            else:
                assert words[0] == "neuralcf", "If the suite cannot run this, list it in NOT_RUN."
                self.command(words[1:])
        except Exception as error:
            error.add_note(f"{self.page.name}:{line}: {command}")
            raise

    def command(self, args):
        """Several pages start with the same training, so they share its model."""
        is_first, self.has_begun = not self.has_begun, True
        if not (is_first and args[0] == "train" and "-o" in args):
            return self.run(args)
        output = Path(args[args.index("-o") + 1])
        if tuple(args) in FIRST_MODELS:
            return output.write_bytes(FIRST_MODELS[tuple(args)])
        self.run(args)
        FIRST_MODELS[tuple(args)] = output.read_bytes()
        return None

    def run(self, args):
        """An unknown id, or a model that fails in a comparison, is only a warning, so warnings fail too."""
        self.capsys.readouterr()
        status, said = main(args), self.capsys.readouterr().err
        assert status == 0, said
        assert not [line for line in re.findall("^Warning: .*", said, re.M) if not re.match(HARMLESS, line)]

    def curl(self, *words):
        method, (address, *data) = (words[1], words[2:]) if words[0] == "-X" else ("POST", words)
        address, (flag, body) = urlsplit(f"//{address}"), data or ("-d", None)
        assert (address.hostname, flag) == ("localhost", "-d")
        assert address.port in self.urls, "No earlier example serves on that port."
        answer = httpx.request(
            method,
            self.urls[address.port] + address.path,
            content=body,
            headers={"Content-Type": "application/x-www-form-urlencoded"},  # as curl sends it
            trust_env=False,
            verify=False,
            timeout=30,
        )
        assert answer.status_code == 200, answer.text
        assert answer.json().get("source") != "popular", "The model knows none of those ids."

    def serve_behind(self, open_server):
        """Makes `serve` take a free port and return at once, as if it ran in another terminal."""

        @contextmanager
        def behind(model, host, port, *more, **named):
            running = self.servers.enter_context(open_server(model, "127.0.0.1", 0, *more, **named))
            thread = threading.Thread(target=running.run)
            thread.start()
            self.servers.callback(thread.join)
            self.servers.callback(running.stop)
            self.urls[port] = running.url
            yield running._replace(run=nullcontext)

        return behind


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    write_stand_ins(files := tmp_path_factory.mktemp("files"), sets := tmp_path_factory.mktemp("sets"))
    for folder in (sets, *sets.iterdir()):
        folder.chmod(0o555)  # so a set with no stand-in is an error, and never a download
    return files, sets


@pytest.fixture
def _quick(monkeypatch):
    """One thread, one step for each stage of a fit, a fixed half-life, two trials, and blank plots."""
    search = Search.run

    def one_step(stage, examples, epochs, order, lr_scale):
        return StagePlan(stage, examples, 1, lambda rng: order(rng)[: examples.batch_rows], lr_scale)

    monkeypatch.setattr("neuralcf.core.threads.usable_cpus", lambda: 1)
    monkeypatch.setattr("neuralcf.models.popularity.best_half_life", lambda *_: 7.0)
    monkeypatch.setattr("neuralcf.training.loop.StagePlan", one_step)
    monkeypatch.setattr(Search, "run", lambda self, trials, seconds: search(self, min(trials, 2), seconds))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def reader(page, stand_ins, _quick, run_cache, tmp_path, monkeypatch, capsys):
    files, sets = stand_ins
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("NEURALCF_DATA", str(sets))
    monkeypatch.setenv("NEURALCF_CACHE", str(run_cache.with_name("docs")))  # pages repeat some comparisons
    monkeypatch.setenv("NEURALCF_DEBUG", "1")
    monkeypatch.setenv("COLUMNS", "1000")  # a warning stays on one line
    monkeypatch.delenv("NEURALCF_API_KEY", raising=False)
    reader = Reader(page, capsys)
    monkeypatch.setattr(server, "open_server", reader.serve_behind(server.open_server))
    with reader.servers:
        yield reader


@each([page for page in PAGES if "```" in text_of(page)])
@pytest.mark.system
def test_the_examples_run(page, reader):
    assert len(FENCE.findall(text_of(page))) * 2 == text_of(page).count("```"), "A block would be missed."
    for language, line, text in examples(page):
        getattr(reader, language)(line, text)


@each([ROOT / "examples" / "tutorial.ipynb"])
@pytest.mark.system
def test_the_tutorial_runs(page, reader, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    cells = json.loads(text_of(page))["cells"]
    for cell in cells:
        if cell["cell_type"] == "code":
            reader.python(1, "".join(cell["source"]))
    assert type(reader.names["changed"].to_module()).__name__ == "GeluTower"
    text = "".join(line for cell in cells for line in cell["source"])
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((\.[^)]+)\)", text))


@each(PAGES)
def test_the_flags_and_names_in_the_text_exist(page):
    code = " ".join(re.findall(r"`([^`]+)`", prose(page)))
    flags = {flag for c in COMMANDS.values() for p in c.params for flag in (*p.opts, *p.secondary_opts)}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", code)) - OTHERS_FLAGS <= {
        *flags,
        "--help",
        "--version",
    }
    assert set(re.findall(r"\bneuralcf\.([A-Za-z]\w*)\(", code)) <= set(neuralcf.__all__)


@cache
def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", with_generated_parts(prose(page)), re.MULTILINE):
        found.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    return {f"{name}-{n}" if (n := found[:at].count(name)) else name for at, name in enumerate(found)}


@each([*PAGES, ROOT / "CHANGELOG.md"])
def test_the_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not (parts := urlsplit(link)).scheme:
            target = page.parent / parts.path if parts.path else page
            if not target.exists() or (parts.fragment and parts.fragment not in anchors(target)):
                broken.append(link)
    assert not broken
