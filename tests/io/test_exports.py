"""Files as people export them. Each is read rightly, or gets advice that leads to the right result."""

import bz2
import io
import json
import re
import shlex
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning, read
from neuralcf.cli import main

pytestmark = pytest.mark.filterwarnings("error::neuralcf.NeuralCFWarning")
LOG = pd.DataFrame(
    {
        "user": [str(500 + number // 3) for number in range(36)],
        "item": [str(7_000_000 + number * 5 % 7) for number in range(36)],
        "time": pd.date_range("2022-05-13 13:04:05", periods=36, freq="31h", tz="UTC"),
    }
)
ISO = LOG["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")
UNIX = (LOG["time"] - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1)
CSV = LOG.assign(time=ISO).to_csv(index=False)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "1000")


def saved(columns, name="log.csv", **options):
    pd.DataFrame(columns).to_csv(name, index=False, **options)
    return name


def assert_is_the_log(data, columns=("user", "item", "time")):
    frame = data.to_frame()
    assert [name for name in frame if name in ("user", "item", "time")] == list(columns)
    assert frame[list(columns)].astype(str).equals(LOG[list(columns)].astype(str))


def inspected(capsys, *words):
    """Run `inspect`, and return its result, or None, with what it said."""
    status, said = main(["inspect", *words, "--json"]), capsys.readouterr()
    return json.loads(said.out) if status == 0 else None, said.err


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ([LOG["user"], ISO, LOG["item"], 0], "user item time"),
        ([ISO, LOG["user"], LOG["item"]], "user item time"),
        ([LOG["user"], LOG["item"], "play", 3.5, 0], "user item"),
        ([LOG["user"], LOG["item"], 4, LOG.index * 9], "user item"),
        ([LOG["user"], LOG["item"], 4, UNIX], "user item time"),
    ],
)
@pytest.mark.parametrize("header", [False, True], ids=["no header", "pandas' numbers"])
def test_with_no_names_the_cells_decide(columns, found, header):
    assert_is_the_log(read(saved(dict(enumerate(columns)), header=header)), found.split())


@pytest.mark.parametrize(
    "names",
    [
        "고객ID 상품코드 주문일시",
        "ユーザーID 商品コード 購入日時",
        "用户编号 商品ID 时间",
        "Kundennummer Artikel-Nr. Bestelldatum",
        "id_client code_article horodatage",
        "ID_de_usuario producto fecha",
        "customer_id article_id t_dat",
    ],
)
def test_other_names_and_languages(names):
    assert_is_the_log(read(saved(LOG.assign(time=ISO).set_axis(names.split(), axis=1))))


def test_a_header_stays_one_when_columns_are_given_by_number():
    path = saved(LOG[["user", "item"]].set_axis(["asiakas", "tuote"], axis=1))
    assert_is_the_log(read(path, user_col=1, item_col=2), ["user", "item"])


def test_a_date_and_a_time_in_two_columns_are_joined_for_later_tables_too():
    parts = {"Date": LOG["time"].dt.strftime("%d/%m/%Y"), "Time": LOG["time"].dt.strftime("%H:%M:%S")}
    assert_is_the_log(data := read(path := saved(LOG[["user", "item"]].assign(**parts))))
    assert neuralcf.train(data, "trending").update(path).info()["update"]["repeated_events"] == 36


def test_a_korean_time():
    halves = np.where(LOG["time"].dt.hour < 12, "오전 ", "오후 ")
    times = (
        LOG["time"].map(lambda t: f"{t.year}. {t.month}. {t.day}. ")
        + halves
        + LOG["time"].dt.strftime("%I:%M:%S")
    )
    assert_is_the_log(read(saved(LOG.assign(time=times))))
    assert_is_the_log(read("log.csv", time_format="%Y. %m. %d. %p %I:%M:%S"))


def test_an_orders_line_number_is_not_the_item():
    columns = {"user": LOG["user"], "Item #": [1, 2, 3] * 12, "Item Name": LOG["item"]}
    assert_is_the_log(read(saved(columns)), ["user", "item"])


NESTED = [
    {
        "user": user,
        "device": {"kind": "tv"},
        "lines": [{"sku": item, "ts": ts} for item, ts in zip(rows["item"], UNIX[rows.index], strict=True)],
    }
    for user, rows in LOG.groupby("user")
]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "pandas", "wrapped", "indented"])
def test_a_list_of_objects_gives_a_row_for_each(form, tmp_path):
    source = pd.DataFrame(NESTED)
    if form == "jsonl":
        (source := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, NESTED)))
    elif form == "parquet":
        source.to_parquet(source := tmp_path / "log.parquet")
    elif form != "pandas":
        document = {"data": LOG.assign(time=ISO).to_dict("records")}
        (source := tmp_path / "log.json").write_text(
            json.dumps(document, indent=2 if form == "indented" else None)
        )
    assert_is_the_log(read(source))
    if form == "jsonl":
        assert set(read(source, context_col="device.kind").to_frame()["device.kind"]) == {"tv"}


def test_json_keys_that_differ_only_in_case(tmp_path):
    (path := tmp_path / "log.jsonl").write_text('{"ID": 1, "id": 2, "user": "a", "item": "x"}\n')
    assert read(path, item_col="id_2").items.ids.tolist() == ["2"]


@pytest.mark.parametrize(
    ("text", "item"),
    [
        ('"user";"item"\n"a";"say \\"hi\\""\n"b";"y"\n', 'say "hi"'),
        ('user\titem\na\t"odd" sam\nb\ty\n', '"odd" sam'),
    ],
)
def test_other_ways_of_quoting(text, item, tmp_path):
    (path := tmp_path / "log.txt").write_text(text)
    assert read(path).to_frame()["item"].tolist() == [item, "y"]


@pytest.mark.parametrize("form", ["zip", "tar.gz", "zst", "bz2", "-"])
def test_containers(form, tmp_path, monkeypatch):
    path = tmp_path / f"log.{form}"
    if form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in (
                ("../export/log.csv", CSV),
                ("README.txt", "Hello"),
                ("__MACOSX/._log.csv", "\0"),
            ):
                archive.writestr(name.removeprefix("../"), text)
    elif form == "tar.gz":
        with tarfile.open(path, "w:gz") as archive:
            archive.add(saved(LOG))
    elif form == "-":
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    else:
        path.write_bytes(
            bz2.compress(CSV.encode()) if form == "bz2" else pa.compress(CSV.encode(), "zstd", asbytes=True)
        )
    assert_is_the_log(read("-" if form == "-" else path))


@pytest.mark.parametrize("source", ["lake", "lake/*/*.parquet"])
def test_partitions_are_columns(source, tmp_path):
    LOG.assign(month=LOG["time"].dt.strftime("%Y-%m")).to_parquet("lake", partition_cols=["month"])
    (tmp_path / "lake" / "_SUCCESS").touch()
    assert_is_the_log(read(source))
    assert len(read(source, where="month = '2022-05'")) == (LOG["time"].dt.month == 5).sum()


def test_bytes_are_text():
    model = neuralcf.train(pd.DataFrame({"user": [b"u0", b"u1"], "item": [b"a", b"b"]}), "popular")
    assert model.recommend(b"u1")[["user", "item"]].to_numpy().tolist() == [["u1", "a"]]


def test_the_latest_rating_decides():
    rows = pd.DataFrame(
        {"user": "a", "item": [*"xxyy"], "rating": [1, 5, 5, 1], "time": UNIX[[1, 0, 3, 2]].tolist()}
    )
    assert read(rows, min_rating=4).matrix.toarray().tolist() == [[0, 1]]


GUESTS = LOG.assign(user=LOG["user"].where(LOG.index >= 18, "0"), time=ISO)
MATRIX = pd.crosstab(LOG["user"], LOG["item"]).rename_axis("userId").reset_index()
ADVISED = {
    "a label first": (
        {0: "liked", 1: LOG["user"], 2: LOG["item"], 3: ISO},
        r"--user-col \d --item-col \d",
        (12, 7, 36),
    ),
    "nobody": (GUESTS, r"--guest-id \w+", (6, 7, 18)),
    "a matrix": (MATRIX, r"--format matrix", (12, 7, 36)),
    "a matrix of names": (
        MATRIX.replace(0, np.nan).rename(columns="Tea {}".format).rename(columns={"Tea userId": "User"}),
        "--format matrix",
        (12, 7, 36),
    ),
    "no real item": (
        pd.concat([LOG, *[LOG.assign(item="POST")] * 2]),
        r"--where .*'(?=\.)",
        (12, 7, 36),
    ),
}


@pytest.mark.parametrize(("columns", "advice", "sizes"), ADVISED.values(), ids=ADVISED)
def test_following_the_advice_gives_the_right_result(columns, advice, sizes, capsys):
    path = saved(columns, header=0 not in columns)
    advised = re.search(advice, inspected(capsys, path)[1])[0]
    result, said = inspected(capsys, path, *shlex.split(advised))
    assert (result["users"], result["items"], result["events"]) == sizes, said
    assert not result["warnings"]


@pytest.mark.parametrize(
    "flags", [{"Like": LOG.index % 2}, {"bought": LOG.index % 2 > 0}, {"rating": LOG.index % 2}]
)
def test_a_column_of_flags_needs_no_advice(flags):
    assert neuralcf.read(saved(LOG.assign(**flags))).matrix.nnz == 18


def test_an_id_for_each_order_names_the_other_columns_and_gives_no_personal_lists():
    rows = pd.DataFrame({"customer_id": LOG.index, "item": LOG["item"], "customer_unique_id": LOG["user"]})
    with pytest.raises(
        NeuralCFError, match=r"has one item.*'customer_unique_id', 'customer_id' with user_col"
    ):
        read(rows)
    with pytest.warns(NeuralCFWarning, match="has one item.*Try 'customer_unique_id' for user_col"):
        model = neuralcf.train(rows, "ease", user_col="customer_id")
    assert set(model.recommend()["source"]) == {"popular"}
    assert len(read(rows, user_col="customer_unique_id").users) == 12


def test_several_columns_of_dates_are_named():
    rows = LOG[["user", "item"]].assign(sent=ISO, arrived=ISO, birthday=ISO)
    with pytest.warns(NeuralCFWarning, match="no times, though 'sent', 'arrived' hold dates"):
        assert read(rows).time is None
    assert_is_the_log(read(rows, time_col="sent"))
    assert read(rows, time_col="none").time is None


def test_lost_digits_and_a_code_among_ratings():
    with pytest.raises(NeuralCFError, match=r"'4.71020E.12', whose digits were lost"):
        read(pd.DataFrame({"user": [1, 2], "item": ["4.71020E+12", "5"]}))
    with pytest.warns(NeuralCFWarning, match="9 rows with no rating"):
        rows = LOG.assign(rating=[-1, 6, 8, 10] * 9)
        model = neuralcf.train(rows, "mf", task="ratings", settings={"epochs": 1})
    assert model.predict(LOG).iloc[:, -1].min() >= 6


@pytest.mark.parametrize("spell", ["{}.0".format, "00{}".format])
@pytest.mark.parametrize("damaged", ["training", "later"])
def test_ids_that_are_spelt_another_way_later(spell, damaged, capsys):
    other = LOG.assign(item=LOG["item"].map(spell))
    first, later = (other, LOG) if damaged == "training" else (LOG, other)
    neuralcf.train(first, "popular").save("m.ncf")
    saved(later), saved(later[["item"]], "ids.txt")
    for words in (
        "update m.ncf log.csv -o n.ncf",
        "evaluate m.ncf log.csv",
        "predict m.ncf log.csv",
        "recommend m.ncf --all --only-file ids.txt",
    ):
        assert main(words.split()) != 0, words
        assert "ids are compared as text" in capsys.readouterr().err, words


def test_an_item_per_line_of_its_own_is_refused(tmp_path):
    (path := tmp_path / "combined.txt").write_text(
        "1:\n44,3,2021-04-26\n45,3,2021-04-12\n2:\n44,1,2021-03-19\n"
    )
    with pytest.raises(NeuralCFError, match="names an item on a line of its own"):
        read(path)


def test_item_tables_with_lists_objects_and_two_titles():
    items = pd.DataFrame(
        {
            "videos": [[], []],
            "parent_sku": ["7000000", "7000001"],
            "original_title": ["", "b"],
            "title": ["A", "B"],
        }
    )
    data = read(
        LOG, item_features=items.assign(**{"details": [{"k": 1}] * 2, "class:token_seq": ["x y", "y"]})
    )
    assert data.titles[:2].tolist() == ["A", "B"]
    assert data.item_features.columns["class:token_seq"].labels.ids.tolist() == ["x|y", "y"]
    assert data.item_features.names == ("class:token_seq",)


def test_inspect_describes_the_log(capsys):
    result = neuralcf.inspect(path := saved(LOG.assign(event=["view", "view", "buy"] * 12, note="x")))
    assert [column["role"] for column in result["columns"]] == ["user", "item", "time", "event", None]
    assert result["columns"][0]["sample"] == ["500", "501", "502"]
    assert result["event_types"] == {"view": 24, "buy": 12} and result["events_per_user"]["median"] == 3
    assert result["span"]["first"] == "2022-05-13T13:04:05+00:00" and result == inspected(capsys, path)[0]
    assert main(["inspect", path]) == 0
    assert re.search(r"note +not used +x", capsys.readouterr().out)


@pytest.mark.parametrize(
    "name", ["ml-100k", "ml-latest-small", "frappe/frappe.csv", "online-retail", "deskdrop/log.csv.gz"]
)
def test_real_logs_give_no_false_alarm(name, real_data, monkeypatch):
    monkeypatch.setenv("NEURALCF_DATA", str(real_data))
    assert not neuralcf.inspect(real_data / name if "/" in name else name)["warnings"]
