"""Each row of a source is read once, or the source is refused with the cause."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import warnings
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_aids import pairs, saved

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.io.read import read
from neuralcf.io.tables import containers

pytestmark = pytest.mark.filterwarnings("error::neuralcf.NeuralCFWarning")


def log(first=0, rows=30, header="user,item", tail=""):
    return f"{header}\n" + "".join(f"u{n // 3},i{10 + n % 7}{tail}\n" for n in range(first, first + rows))


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        saved(root, content, name)
    return root


def zipped(files):
    with (
        zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # about a repeated name
        for name, content in files:
            archive.writestr(name, content)
    return out.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for name, text in files:
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for line in text.splitlines():
            sheet.append(line.split(","))
    book.save(out := io.BytesIO())
    return out.getvalue()


NOTED = log(header="user,item,note", tail=",fine")
TWO = [("a.csv", log()), ("b.csv", log(30))]
REFUSED = {
    "two stray quotes": (NOTED + 'u,a,"x\nu,b,y\nu,c,12"\nu,d,w\n', "line 32: a stray quote merges 2 rows"),
    "a stray quote among sound cells of several lines": (
        NOTED + 'u1,i1,"a\nb\nc"\n' * 9 + 'u1,i1,"x\nu2,i2,12"\n',
        "line 59: a stray quote merges 1 row",
    ),
    "a stray quote and a sound one": (NOTED + '\n\nu,a,"x\nu,b,y\nu,c,"z"\n', "line 34: a quote is not"),
    "a quote that is never closed": (NOTED + 'u,a,"x\n' + "u,b,y\n" * 300, "line 32: a quote is not"),
    "an open quote in the first cell": (NOTED + '"u,a,x\nu,b,y\n', "line 32: a quote is not"),
    "a cut in a quoted cell": (NOTED + 'u,a,"very go', "line 32: a quote is not"),
    "a cut before the last cell": (NOTED + "u3,i12", "cut off in its last row, on line 32"),
    "a cut in the last cell": (log() + "u3,i1", "cut off"),
    "a cut with a line end after it": (NOTED + "u3,i\n", "cut off"),
    "a long row below a cell of two lines": (
        "Report\n\n" + NOTED + 'u,a,"x\ny"\n' + "u,a,b\n" * 200 + "u,a,1,2,3\n",
        "line 236 has 5 cells",
    ),
    "a line break with no quotes": (
        NOTED + "u1,i1,Good\nbut dear, too\n" + "u2,i2,x\n" * 9,
        "line 33 has too",
    ),
    "a cut far from the end": (NOTED + "u3,i\n" + "u2,i2,x\n" * 9, "line 32 has too few cells"),
    "rows above a wider header": (log() + NOTED, "has rows, such as 'u0 i10', above"),
    "one name twice in a zip": (zipped([("a.csv", log()), ("a.csv", log(30))]), "2 files named a.csv"),
    "one name twice in a tar": (tarred([("a.csv", log()), ("./a.csv", log(30))]), "2 files named a.csv"),
    "a tar cut between members": (tarred(TWO)[:1024], "incomplete tar"),
    "a tar cut in a header": (gzip.compress(tarred(TWO)[:1100]), "incomplete tar"),
    "two tars in one file": (tarred(TWO[:1]) + tarred(TWO[1:]), "incomplete tar"),
    "two zips in one file": (zipped(TWO[:1]) + zipped(TWO[1:]), "incomplete zip"),
    "a sheet with a renamed header": (workbook(A=log(), B=log(30, header="usr,itm")), "sheet 'B'.*not its"),
    "a cut zip": (zipped(TWO)[:-30], "not a readable xlsx or zip"),
    "a cut bzip2": (bz2.compress(log().encode())[:-9], "incomplete bzip2"),
    "a cut Zstandard": (pa.compress(log().encode(), "zstd", asbytes=True)[:-9], "incomplete Zstandard"),
    "an empty member": (zipped([*TWO, ("c.csv", "")]), "c.csv is empty"),
    "a zipped Delta table": (zipped([*TWO, ("_delta_log/0.json", "{}")]), "a Delta table"),
    "a renamed header": ({"a.csv": log(), "b.csv": log(30, header="usr,itm")}, "b.csv has the columns"),
    "one renamed column": ({"a.csv": log(), "b.csv": log(30, 3, "usr,item")}, "b.csv has the columns"),
    "a lost header": ({"a.csv": NOTED, "b.csv": NOTED.partition("\n")[2]}, "b.csv has no header"),
    "an error in place of rows": ({"a.csv": log(), "b.csv": "Error: timeout\n"}, "b.csv has the columns"),
    "a copy in another format": (
        {"a.csv": log(), "z.parquet": pd.read_csv(io.StringIO(log(1)))[::-1].to_parquet()},
        "z.parquet looks like a copy",
    ),
    "an empty file": ({"a.csv": log(), "b.csv.gz": gzip.compress(b"")}, "b.csv.gz is empty"),
    "an edited backup": ({"a.csv": log(), "a.csv.bak": log(1)}, "a.csv.bak looks like a copy"),
    "a packed twin": ({"a.csv": log(), "a.csv.gz": gzip.compress(log(1).encode())}, "looks like a copy"),
    "an earlier export": ({"a.csv": log(), "old/z.csv": log(rows=9)}, "z.csv looks like a copy"),
    "Delta": ({"t/a.csv": log(), "t/_delta_log/0.json": "{}"}, "a Delta table"),
    "Iceberg": ({"data/a.csv": log(), "metadata/v1.metadata.json": "{}"}, "an Iceberg table"),
}
WHOLE = {
    "no last line end": log(rows=60).strip(),
    "prose over lines": NOTED + log(30, header="", tail=',"Good,\n\nbut dear, small, and late"'),
    "a title with a quote": '"Sales" in May\n' + log(rows=60),
    "bzip2 at level 1": bz2.compress(log(rows=60).encode(), 1),
    "packed members": zipped([("a.csv.xz", lzma.compress(log().encode())), ("d/", ""), ("b.csv", log(30))]),
    "a sheet for each month, and a copy": workbook(May=log(), June=log(30), Copy=log(rows=9), Notes="Hello"),
    "a sheet with its columns in another order": workbook(A=log(), B=re.sub("(.+),(.+)", r"\2,\1", log(30))),
    "a short last word": log(rows=59, header="user,item,note", tail=",fine") + "u1,i11,few",
    "underscores": {"_dt=1/p.csv": log(), "dt=2/_p.csv": log(30), "_temporary/0/p.csv": log(60)},
    "the same rows on two days": {"day=1/p.csv": log(), "day=2/p.csv": log()},
    "a finished job's empty part": {**dict(TWO), "c.csv": "", "_SUCCESS": ""},
    "what Windows leaves": {**dict(TWO), "Thumbs.db": "\0\1", "~$a.xlsx": "\5\0", "desktop.ini": "[Shell]"},
    "a day with no rows": {**dict(TWO), "c.csv": log(rows=0)},
}


def source(tmp_path, content):
    return folder(tmp_path, content) if isinstance(content, dict) else saved(tmp_path, content)


@pytest.mark.parametrize("kind", REFUSED)
def test_refused(tmp_path, kind):
    content, message = REFUSED[kind]
    with pytest.raises(NeuralCFError, match=message), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipped 1 line")
        read(source(tmp_path, content))


@pytest.mark.parametrize("kind", WHOLE)
def test_read_whole(tmp_path, kind):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipped 1 line")
        assert len(read(source(tmp_path, WHOLE[kind]))) == 60


def test_quotes_settles_a_stray_quote(tmp_path):
    path = saved(tmp_path, REFUSED["two stray quotes"][0])
    assert (len(read(path, quotes="none")), len(read(path, quotes="double"))) == (34, 32)


def test_quoting_is_found_far_down_a_file(tmp_path):
    for sep, cell, item in [(";", r'"a \"b\""', 'a "b"'), ("\t", '"a" b', '"a" b'), ("\t", '"a\nb"', "a\nb")]:
        text = (log(rows=30_000) + f"u,{cell}\n").replace(",", sep)
        assert pairs(read(saved(tmp_path, text)))[-1] == ("u", item)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("items.csv", "item,title,price\ni10,Tea,3\ni11,Jam,4\n"),
        ("products.csv", "id,name\ni10,Tea\ni11,Jam\n"),
        ("notes.txt", "Exported in May\nby the shop\n"),
    ],
)
def test_another_table_beside_the_log_is_passed_over(tmp_path, name, text):
    folder(tmp_path, {"log.csv": log(), name: text})
    with pytest.warns(NeuralCFWarning, match=f"Skipped.*{name}"):
        assert len(read(tmp_path)) == 30


def test_a_partition_does_not_replace_a_column(tmp_path):
    folder(tmp_path, {"user=x/day=a%20b/p.csv": log(), "p.csv": log(30)})
    assert pairs(read(tmp_path, where="day = 'a b'")) == pairs(read(tmp_path / "user=x/day=a%20b/p.csv"))


SAME_ROWS = "user,item\n" + "u,i\n" * 100_000
PACKINGS = {
    "gzip": lambda: gzip.compress(SAME_ROWS.encode()),
    "bzip2": lambda: bz2.compress(SAME_ROWS.encode()),
    "xz": lambda: lzma.compress(SAME_ROWS.encode()),
    "Zstandard": lambda: pa.compress(SAME_ROWS.encode(), "zstd", asbytes=True),
    "zip": lambda: zipped([("a.csv", SAME_ROWS)]),
    "gzip in a zip": lambda: zipped([("a.csv.gz", gzip.compress(SAME_ROWS.encode()))]),
    "many small files": lambda: {f"{n}.gz": gzip.compress(SAME_ROWS[:90_000].encode()) for n in range(3)},
    "xlsx": lambda: zipped([("[Content_Types].xml", ""), ("xl/worksheets/sheet1.xml", SAME_ROWS)]),
    "Parquet": lambda: pd.read_csv(io.StringIO(SAME_ROWS)).to_parquet(),
}


@pytest.mark.parametrize("kind", PACKINGS)
def test_unpacking_has_a_limit(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(containers, "FREELY_UNPACKED", 100_000)
    with pytest.raises(NeuralCFError, match=r"unpacks to more than.*100 times"):
        read(source(tmp_path, PACKINGS[kind]()))


def test_a_sheet_has_a_last_row(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook(A=log()))) as book:
        files = [
            (one, book.read(one).replace(b'<row r="31"', b'<row r="2000000000"')) for one in book.namelist()
        ]
    with pytest.raises(NeuralCFError, match="more rows than"):
        read(saved(tmp_path, zipped(files)))


def test_int96_times_are_instants(tmp_path):
    times = pd.to_datetime(["2024-01-26 03:00", "2024-01-26 04:00"], utc=True)
    table = pa.table({"user": ["u", "v"], "item": ["i", "j"], "time": times})
    pq.write_table(table, path := tmp_path / "log.parquet", use_deprecated_int96_timestamps=True)
    assert read(path, timezone="Asia/Seoul").time.tolist() == [1706238000 * 10**6, 1706241600 * 10**6]


def test_words_in_a_matrix(tmp_path):
    path = saved(tmp_path, 'user,tea,"jam, red"\nann,Yes,no\nbob,N,x\n')
    assert pairs(read(path, format="matrix")) == [("ann", "tea"), ("bob", "jam, red")]
    for cells in ("love,hate", "hate,", "yes,4"):
        with pytest.raises(NeuralCFError, match="all numbers, or all yes and no"):
            read(saved(tmp_path, f"user,tea,jam\nann,{cells}\n"), format="matrix")
