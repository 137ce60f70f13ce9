"""Tell a database's URL from a path, and keep its password out of messages."""

import re
from pathlib import Path
from urllib.parse import quote

_DATABASE = re.compile(r"(postgres(ql)?|sqlite)(\+\w+)?://", re.IGNORECASE)
_STARS = "***"
_KEY = "".join(f"(?:{letter}|%{ord(letter):x})" for letter in "password")  # any letter may be percent-encoded
# A password may hold any character, so each pattern takes the longest text that could be one. `Path` turns
# the two slashes of a URL into one.
_PASSWORDS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\bhttps?://?[^:/\s]*:(\S*)@",
        r"\b(?!https?:)[a-z][\w+]+://?[^:/\n]*:(?!\*\*\*@)(.*)@",
        rf"[?&](?:[\w%]|-)*?{_KEY}=(?!\*\*\*)(.*?)(?=&\w+=|$|\n)",
        r"(?<![?&])\b(?:ssl)?password=('[^']*'|[^&\s]*)",
    )
]


def is_database(source: object) -> bool:
    """Return whether a source is the URL of a PostgreSQL or a SQLite database."""
    return isinstance(source, str) and bool(_DATABASE.match(source))


def sqlite_file(url: str) -> Path | None:
    """Return the file that a SQLite URL names, or None if the text is no such URL."""
    match = re.match(r"sqlite(?:\+\w+)?:///([^?]+)", url, re.IGNORECASE)
    return Path(match[1]) if match else None


def postgresql_uri(url: str) -> str:
    """Return a URL as libpq takes it, in which a space or an @ in the user or the password is encoded."""
    rest, login = url.partition("://")[2], ""
    authority = re.split(r"/|\?[\w%]+=", rest)[0]
    if "@" in authority:
        end = authority.rindex("@")
        login, rest = quote(rest[:end], safe=":%"), rest[end:]
    return f"postgresql://{login}{rest.replace(' ', '%20')}"


def _password_spans(text: str) -> list[tuple[int, int]]:
    return sorted(match.span(1) for pattern in _PASSWORDS for match in pattern.finditer(text) if match[1])


def passwords_in(url: str) -> list[str]:
    """Return the passwords that a URL holds, as they are written there."""
    return [url[start:end] for start, end in _password_spans(url)]


def without_passwords(text: str) -> str:
    """Return the text with the password of each URL in it replaced by stars."""
    pieces, shown_from = [], 0
    for start, end in _password_spans(text):
        if start >= shown_from:
            pieces += [text[shown_from:start], _STARS]
        shown_from = max(shown_from, end)
    return "".join(pieces) + text[shown_from:]
