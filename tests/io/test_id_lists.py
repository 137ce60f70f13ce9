import pytest

from neuralcf import NeuralCFError, NeuralCFWarning
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.io.id_lists import read_ids

KNOWN = Vocabulary(["007", "a,b", "café", "item"])


@pytest.fixture
def ids_in(tmp_path):
    def ids_in(content):
        path = tmp_path / "ids.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_ids(path, KNOWN, "Kunde")

    return ids_in


@pytest.mark.parametrize(
    "content",
    [
        "007\ncafé\na,b",
        "\ufeff007\r\ncafé\r\n\r\na,b\r\n",
        " 007 \r\tcafé\r   \ra,b\r",
        '"007"\n"café"\n"a,b"\n',
        'KUNDE;;\n007;;\n;;\ncafé;;\n"a,b";;\n',
        '"Customer ID",\n007,\ncafé,\n"a,b",\n',
        'sep=;\nMailing, spring\n# Exported: 2016-03-19\n\nKunde;\n007;\ncafé;\n"a,b";\n',
    ],
)
def test_a_list_as_people_save_it(ids_in, content):
    assert ids_in(content) == ["007", "café", "a,b"]


def test_a_known_id_is_never_a_header_and_unknown_ids_are_kept(ids_in):
    assert ids_in("item\nNA\n#1\n8.0\n") == ["item", "#1", "8.0"]
    assert ids_in("new\n007\nuser\n") == ["new", "007", "user"]


def test_an_empty_file_gives_a_warning(ids_in):
    with pytest.warns(NeuralCFWarning, match="holds no ids"):
        assert ids_in("user\n\n") == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("café".encode("latin-1"), "not UTF-8"),
        ("007\n".encode("utf-16"), "not UTF-8"),
        ("007\n".encode("utf-16-le"), "not UTF-8"),
        (b"PK\x03\x04\x00\x00", "not UTF-8"),
        ("007\n\n007\tx\n", "line 3: expected one id"),
        ("café\nnew\nnewer\n7.0\n", "no id '7.0', but has '007'"),
        ("4.71020E+12\n", "digits were lost"),
        ('"' + "x" * 200_000, "line 1: expected one id"),
    ],
    ids=["latin-1", "utf-16", "utf-16 unmarked", "binary", "two columns", "a float", "rounded", "endless"],
)
def test_anything_else_is_refused(ids_in, content, expected):
    with pytest.raises(NeuralCFError, match=expected):
        ids_in(content)
