"""Tell a database's URL from a path, and keep its password out of messages."""

import re

_DATABASE = re.compile(r"(postgres(ql)?|sqlite)(\+\w+)?://", re.IGNORECASE)
_PASSWORDS = re.compile(
    r"(?P<user>://[^:/@\s]*:)(?P<first>\S*)(?=@)|(?P<key>\b(?:ssl)?password=)(?P<second>[^&\s]*)"
)


def is_database(source: object) -> bool:
    """Return whether a source is the URL of a PostgreSQL or a SQLite database."""
    return isinstance(source, str) and bool(_DATABASE.match(source))


def passwords_in(url: str) -> list[str]:
    """Return the passwords that a URL holds, as they are written there."""
    return [password for match in _PASSWORDS.finditer(url) if (password := match["first"] or match["second"])]


def without_passwords(text: str) -> str:
    """Return the text with the password of each URL in it replaced by stars."""
    return _PASSWORDS.sub(lambda match: f"{match['user'] or match['key']}***", text)
