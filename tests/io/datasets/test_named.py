import gzip
import hashlib
import io
import logging
import shutil
import threading
import zipfile
from dataclasses import replace
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pooch
import pytest
from messages import refused_in_shell

from neuralcf.core.errors import NeuralCFError
from neuralcf.io.datasets import downloads, named, retail

RATINGS = b"1::10::5::978300760\n"
MOVIES = '10::"Léon": A Film (1994)::Crime\n007::NA::Drama\n'.encode("latin-1")


class Host(HTTPServer):
    """Stands in for the host of every set. `files` is keyed by the last part of a URL."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.missing_bytes = {}, [], 0


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path[1:])
        if (body := self.server.files.get(self.path[1:])) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.missing_bytes))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def change_downloads(name, change):
    entry = named.SETS[name]
    named.SETS[name] = replace(entry, downloads=tuple(map(change, entry.downloads)))


def pin(name, checksum):
    change_downloads(name, lambda download: replace(download, checksum=checksum))


@pytest.fixture(autouse=True)
def host(monkeypatch, tmp_path):
    """Every URL points at a local server, and the data folder is empty."""
    monkeypatch.setenv("NEURALCF_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(named, "SETS", dict(named.SETS))
    with Host() as server:
        root = f"http://127.0.0.1:{server.server_port}/"
        for name in named.SETS:
            change_downloads(name, lambda download: replace(download, url=root + download.url.split("/")[-1]))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def real_folder(real_data, host, monkeypatch):
    monkeypatch.setenv("NEURALCF_DATA", str(real_data))
    return real_data


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def ml_1m(**members):
    files = {"README": b"terms", "users.dat": b"1::F", "movies.dat": MOVIES, "ratings.dat": RATINGS} | members
    return zipped({f"ml-1m/{name}": content for name, content in files.items()})


def offer_ml_1m(host, archive, kind="sha256"):
    host.files["ml-1m.zip"] = archive
    pin("ml-1m", f"{kind}:{hashlib.new(kind, archive).hexdigest()}")


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("kind", ["md5", "sha256"])
def test_an_archive_is_downloaded_once_and_only_wanted_members_are_kept(host, tmp_path, caplog, kind):
    offer_ml_1m(host, ml_1m(**{"extra.dat": b"1", "../../outside": b"1"}), kind)
    with caplog.at_level(logging.INFO, "neuralcf"):
        path, options = named.locate("ml-1m")
    assert (path, options) == (tmp_path / "ml-1m" / "ratings.dat", {"sep": "::"})
    assert path.read_bytes() == RATINGS
    assert files_in(tmp_path) == ["README", "movies.dat", "ratings.dat", "users.dat"]
    assert "no redistribution" in caplog.text
    assert named.locate("ml-1m")[0] == path
    assert named.titles("ml-1m") == {"10": '"Léon": A Film (1994)', "007": "NA"}
    assert host.requests == ["ml-1m.zip"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda host: host.files.clear(), "HTTP status 404"),
        (lambda host: setattr(host, "missing_bytes", 9), "connection failed"),
        (lambda host: host.files.update({"ml-1m.zip": ml_1m(README=b"other")}), "checksum is wrong"),
        (lambda host: offer_ml_1m(host, b"\n<html>Sign in</html>"), "web page"),
        (lambda host: host.files.update({"ml-1m.zip": b"<html>Sign in</html>"}), "web page"),
        (lambda host: offer_ml_1m(host, b""), "or nothing"),
        (lambda host: offer_ml_1m(host, ml_1m()[:100]), "damaged"),
        (lambda host: offer_ml_1m(host, ml_1m().replace(b"978300760", b"000000000")), "damaged"),
        (lambda host: offer_ml_1m(host, zipped({"ml-1m/README": b"terms"})), "has no ml-1m/users.dat"),
    ],
)
def test_a_bad_download_leaves_nothing_and_can_be_retried(host, tmp_path, spoil, message):
    offer_ml_1m(host, ml_1m())
    spoil(host)
    with pytest.raises(NeuralCFError, match=message):
        named.locate("ml-1m")
    assert files_in(tmp_path) == []
    host.missing_bytes = 0
    offer_ml_1m(host, ml_1m())
    assert named.locate("ml-1m")[0].read_bytes() == RATINGS


def test_an_interrupt_while_unpacking_leaves_nothing(host, tmp_path, monkeypatch):
    def interrupt(source, target, *_):
        target.write(source.read(2))
        raise KeyboardInterrupt

    offer_ml_1m(host, ml_1m())
    monkeypatch.setattr(shutil, "copyfileobj", interrupt)
    with pytest.raises(KeyboardInterrupt):
        named.locate("ml-1m")
    assert files_in(tmp_path) == []


def test_repository_files_are_checked_by_git_blob_hash_and_kept_one_by_one(host, tmp_path):
    pin("gowalla", "git:ce013625030ba8dba906f756967f9e9ca394464a")  # echo hello | git hash-object --stdin
    host.files = {"train.txt": b"hello\n", "test.txt": b"hullo\n"}
    with pytest.raises(NeuralCFError, match=r"test\.txt: its checksum is wrong"):
        named.locate("gowalla", "test")
    host.files["test.txt"] = b"hello\n"
    options = {"format": "adjacency", "all_likes": True}
    assert named.locate("gowalla", "test") == (tmp_path / "gowalla" / "test.txt", options)
    assert host.requests == ["train.txt", "test.txt", "test.txt"]


def test_a_set_with_no_known_checksum_must_be_fetched_by_hand(host, tmp_path):
    parts = ("train.rating", "test.rating", "test.negative")
    host.files = {f"pinterest-20.{part}": part.encode() for part in parts}
    with pytest.raises(
        NeuralCFError, match=r"(?s)No checksum is known.*train\.rating and .*negative by hand"
    ):
        named.negatives("pinterest")
    assert (host.requests, files_in(tmp_path)) == ([], [])
    for name, content in host.files.items():
        (tmp_path / "pinterest" / name).write_bytes(content)
    assert named.negatives("pinterest").read_text() == "test.negative"
    assert named.locate("pinterest")[0].read_text() == "train.rating"
    assert named.titles("pinterest") is None


def test_the_retail_tables_are_derived_from_the_workbook(host, tmp_path):
    when = datetime(2010, 12, 1, 8, 26)
    lines = [
        (1, 71053, "LANTERN ", 6, when, 3.0, 17850),
        (2, 71053, "LANTERN", 1, when, 4.0, 12347),
        (3, 71053, "A LAMP", 1, when, 9.0, 12347),
        (3, "85123A", "HEART", 2, when, 2.55, 12347),
        ("C4", 71053, "LANTERN", 1, when, 3.0, 17850),
        (5, 71053, "LANTERN", -1, when, 3.0, 17850),
        (6, 71053, "LANTERN", 1, when, 0, 17850),
        (7, "POST", "POSTAGE", 1, when, 18.0, 17850),
        (8, 71053, None, 1, when, 3.0, None),
    ]
    header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID"
    workbook = io.BytesIO()
    pd.DataFrame(lines, columns=header.split(",")).to_excel(workbook, index=False)
    host.files["online+retail.zip"] = zipped({"Online Retail.xlsx": workbook.getvalue()})
    with pytest.raises(NeuralCFError, match="checksum is wrong"):
        named.locate("online-retail")

    pin("online-retail", f"md5:{hashlib.md5(workbook.getvalue()).hexdigest()}")
    path, _ = named.locate("online-retail")
    bought = ["17850,71053,6", "12347,71053,1", "12347,71053,1", "12347,85123A,2"]
    purchases = gzip.decompress(path.read_bytes()).decode().splitlines()
    assert purchases == ["customer,product,quantity,time", *(f"{line},{when}" for line in bought)]
    products = path.with_name("products.csv").read_text()
    assert products == "product,title,price\n71053,LANTERN,4.0\n85123A,HEART,2.55\n"
    raw = gzip.decompress(path.with_name("raw.csv.gz").read_bytes()).decode().splitlines()
    assert (raw[0], raw[1], raw[9]) == (
        header,
        f"1,71053,LANTERN ,6,{when},3.0,17850",
        f"8,71053,,1,{when},3.0,",
    )
    assert files_in(tmp_path) == ["products.csv", "purchases.csv.gz", "raw.csv.gz"]


def test_the_workbook_is_not_downloaded_without_the_excel_extra(host, monkeypatch):
    monkeypatch.setattr(downloads, "find_spec", lambda name: None)
    with pytest.raises(NeuralCFError, match="'excel' extra"):
        named.locate("online-retail")
    assert host.requests == []


@pytest.mark.parametrize("folder", ["", "ml-1m"])
def test_a_read_only_folder_is_refused_before_any_download(host, tmp_path, folder):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder).chmod(0o555)
    with pytest.raises(NeuralCFError, match=r"ratings\.dat is missing.*not writable"):
        named.locate("ml-1m")
    assert host.requests == []


def test_a_file_in_place_of_the_data_folder_is_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEURALCF_DATA", str(tmp_path / "file"))
    with pytest.raises(NeuralCFError, match="NEURALCF_DATA"):
        named.locate("ml-1m")


def test_a_log_put_there_by_hand_is_trusted_and_needs_no_item_table(host, tmp_path):
    (tmp_path / "ml-20m").mkdir()
    (tmp_path / "ml-20m" / "ratings.csv").write_text("anything")
    assert named.locate("ml-20m")[0].read_text() == "anything"
    assert named.titles("ml-20m") is None
    (tmp_path / "ml-20m" / "movies.csv").write_text("one column")
    with pytest.raises(NeuralCFError, match="not a table of ids and titles"):
        named.titles("ml-20m")
    assert host.requests == []


def test_the_default_folder_is_the_users_cache(monkeypatch):
    monkeypatch.delenv("NEURALCF_DATA")
    assert named.data_folder() == pooch.os_cache("neuralcf")


def test_pooch_prints_nothing_of_its_own(host, monkeypatch):
    records = []
    monkeypatch.setattr(pooch.get_logger(), "callHandlers", records.append)
    offer_ml_1m(host, ml_1m())
    named.locate("ml-1m")
    assert records == [] and pooch.get_logger().filters == []


def test_the_command_line_is_advised_to_run_a_command():
    with refused_in_shell("neuralcf split ml-100k -o DIR"):
        named.locate("ml-100k", "test")


def test_demo_needs_no_files(tmp_path):
    frame, options = named.locate("demo")
    assert frame["item"].map(named.titles("demo")).equals(frame[options["title_col"]])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (named.locate, ["ml-100"], "Did you mean 'ml-100k'"),
        (named.locate, ["ml-100k", "test"], r"neuralcf\.split\(neuralcf\.read\('ml-100k'\)\)"),
        (named.locate, ["demo", "test"], r"neuralcf\.split\(neuralcf\.read\('demo'\)\)"),
        (named.locate, ["gowalla", "held"], "train, test"),
        (named.negatives, ["gowalla"], "ml-1m-ncf and pinterest"),
    ],
)
def test_an_impossible_request_is_refused_before_any_download(host, function, arguments, message):
    with pytest.raises(NeuralCFError, match=message):
        function(*arguments)
    assert host.requests == []


@pytest.mark.parametrize(
    ("name", "count", "item", "title"),
    [
        ("ml-100k", 1682, "543", "Misérables, Les (1995)"),
        ("ml-latest-small", 9742, "11", "American President, The (1995)"),
        ("online-retail", 3659, "85123A", "WHITE HANGING HEART T-LIGHT HOLDER"),
    ],
)
def test_real_titles(real_folder, name, count, item, title):
    assert named.locate(name)[0].parent == real_folder / name
    titles = named.titles(name)
    assert (len(titles), titles[item]) == (count, title)


def test_the_real_retail_tables_follow_from_the_raw_export(real_folder):
    def table(name):
        types = retail.RAW_TYPES | {"customer": "Int64", "product": "string", "title": "string"}
        return pd.read_csv(real_folder / "online-retail" / name, dtype=types)

    purchases, products = retail.derive(table("raw.csv.gz"))
    assert purchases.reset_index(drop=True).equals(table("purchases.csv.gz"))
    pd.testing.assert_frame_equal(products, table("products.csv"))


def test_a_tls_failure_says_so_and_where_to_put_the_files(host, tmp_path):
    change_downloads("ml-1m", lambda download: replace(download, url=download.url.replace("http:", "https:")))
    with pytest.raises(NeuralCFError, match="TLS connection failed") as caught:
        named.locate("ml-1m")
    assert "ratings.dat" in str(caught.value)
    assert str(tmp_path / "ml-1m") in str(caught.value)
