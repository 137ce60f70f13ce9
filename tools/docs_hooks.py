"""MkDocs hooks that turn the repository's Markdown into the site. mkdocs.yml names this file.

The pages are written to be read in the repository, so their links may lead out of docs/. The site gets a
page for each file that such a link names.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from reference import with_generated_parts

ROOT = Path(__file__).parents[1]
_ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
"""The path in a relative link."""
_DOCSTRING_LINK = re.compile(r'^\[.*\]\(\S*/src/(\S+?)(?:/__init__)?\.py "docstring"\)$', re.MULTILINE)
"""A link on a line of its own that has the title "docstring". The site shows that module's docstring."""
_DOCSTRING = """\
::: {}
    options: {{members: false, show_root_heading: false, show_root_toc_entry: false}}
"""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README, the changelog, and the files outside docs/ that the pages link to."""
    for path, uri in _ROOT_PAGES.items():
        files.append(File.generated(config, uri, abs_src_path=str(ROOT / path)))
    linked: set[str] = set()
    for page in files.documentation_pages():
        text = _DOCSTRING_LINK.sub("", page.content_string)
        linked.update(_target(page, link) for link in _LINK.findall(text))
    for path in sorted(linked):
        if (ROOT / path).is_file() and _site_path(path) not in files.src_uris:
            files.append(_copy_of(path, config))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Fill in a page's generated parts, and make its links lead to the site's copies of their files."""

    def in_site(link: re.Match[str]) -> str:
        return posixpath.relpath(_site_path(_target(page.file, link[0])), Path(page.file.src_uri).parent)

    if page.file.src_uri.startswith("source/"):
        return markdown
    markdown = _DOCSTRING_LINK.sub(lambda link: _DOCSTRING.format(link[1].replace("/", ".")), markdown)
    return with_generated_parts(_without_escaped_bars(_LINK.sub(in_site, markdown)))


def _without_escaped_bars(markdown: str) -> str:
    """Undo the escape that GitHub needs for a bar in a table's code. MkDocs would show the backslash."""
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)


def _target(page: File, link: str) -> str:
    """Return the path, from the repository's root, of the file that a page's link names."""
    folder = Path(page.abs_src_path).parent.relative_to(ROOT).as_posix()
    return posixpath.normpath(posixpath.join(folder, link))


def _site_path(path: str) -> str:
    """Return where the site has a file of the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return _ROOT_PAGES.get(path) or f"source/{path}{'' if path.endswith('.ipynb') else '.md'}"


def _copy_of(path: str, config: MkDocsConfig) -> File:
    """Return a notebook as a download, and any other file as a page that lists it."""
    text = (ROOT / path).read_text(encoding="utf-8")
    if not path.endswith(".ipynb"):
        text = f"# {path}\n\n````{'python' if path.endswith('.py') else 'text'}\n{text}````\n"
    return File.generated(config, _site_path(path), content=text, inclusion=InclusionLevel.NOT_IN_NAV)
