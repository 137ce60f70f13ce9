"""Helpers that the tests of reading share."""


def saved(folder, content, name="log.csv"):
    """Write text or bytes to a file in `folder`, and return its path."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def values(attributes, name):
    """Return a column of attributes as plain values, with None where one is missing."""
    column = attributes.to_frame()[name]
    return [value if known else None for value, known in zip(column, column.notna(), strict=True)]


def pairs(data):
    """Return the (user id, item id) of each event."""
    return list(zip(data.users.ids[data.user], data.items.ids[data.item], strict=True))
