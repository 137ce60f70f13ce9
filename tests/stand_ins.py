"""Small files with the names, layouts and ids of those that the docs' examples read."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd

from neuralcf.io.datasets.generated import demo_items, demo_log

USERS, ITEMS = 60, 240
CUSTOMERS = np.arange(12346, 12346 + USERS)
PRODUCTS = np.array(["85123A", "22423", "21733", "22697", *map(str, range(30004, 30000 + ITEMS))])


def write_stand_ins(files, sets):
    """`files` gets what a reader brings, and `sets` is laid out as NEURALCF_DATA."""
    log = demo_log()
    log = log.assign(user=log["user"].str[1:].astype(int) - 1, item=log["item"].str[1:].astype(int) - 1)
    log = log[log["user"] < USERS]
    log = log.assign(rating=np.random.default_rng(0).integers(1, 6, len(log)))
    _shop(log, files)
    _apps(log, files)
    _site(log, files)

    rated = log[["user", "item", "rating"]].assign(time=log["time"].astype("datetime64[s]").astype("int64"))
    for name in ("ml-100k", "ml-1m-ncf", "pinterest", "gowalla", "yelp2018", "online-retail"):
        (sets / name).mkdir()
    _shop(log, sets / "online-retail")
    _movielens(rated, files)
    _movielens(rated, sets / "ml-100k")
    _leave_one_out(rated, sets / "ml-1m-ncf" / "ml-1m")
    _leave_one_out(rated, sets / "pinterest" / "pinterest-20")
    _adjacency(log, sets / "gowalla")
    _adjacency(log, sets / "yelp2018")


def _shop(log, folder):
    purchases = pd.DataFrame(
        {
            "customer": CUSTOMERS[log["user"]],
            "product": PRODUCTS[log["item"]],
            "quantity": log["rating"],
            "time": log["time"],
        }
    )
    purchases[:-40].to_csv(folder / "purchases.csv.gz", index=False)
    purchases[-40:-20].to_csv(folder / "yesterday.csv", index=False)
    purchases[-20:].to_csv(folder / "today.csv", index=False)
    purchases[["customer", "product"]][:5].to_csv(folder / "pairs.csv", index=False)
    (folder / "in-stock.txt").write_text("\n".join(purchases["product"][:50].unique()))

    products = {"product": PRODUCTS, "title": demo_items()["title"], "price": np.linspace(0.5, 30, ITEMS)}
    products["category"] = demo_items()["genre"]
    pd.DataFrame(products).round(2).to_csv(folder / "products.csv", index=False)
    raw = purchases.set_axis(["CustomerID", "StockCode", "Quantity", "InvoiceDate"], axis=1)
    invoices = raw.groupby(["CustomerID", raw["InvoiceDate"].dt.month]).ngroup()
    raw = raw.assign(InvoiceNo=invoices, Description=log["title"], UnitPrice=2.55, Country="France")
    raw["CustomerID"] = raw["CustomerID"].astype(str).where(invoices % 10 > 0, "")
    events = np.array(["view", "view", "cart", "purchase", "return"])[log["rating"] - 1]
    purchases.drop(columns="quantity").assign(session=invoices, event=events).to_csv(
        folder / "clicks.csv", index=False
    )
    raw.to_csv(folder / "raw.csv.gz", index=False)
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        purchases.to_sql("orders", database, index=False)
        pd.DataFrame(products).to_sql("products", database, index=False)


def _site(log, folder):
    """A content site's export, which ends an hour ago."""
    times = log["time"] + (
        pd.Timestamp.now("UTC").tz_localize(None)
        - log["time"].max().tz_localize(None)
        - pd.Timedelta(hours=1)
    )
    sessions = log.groupby(["user", log["time"].dt.month]).ngroup()
    reads = {
        "user": ("r" + log["user"].astype(str)).where(sessions % 10 > 0, ""),
        "session": "s-" + sessions.astype(str),
    }
    reads |= {"article": "a" + log["item"].astype(str), "time": times.dt.floor("s")}
    pd.DataFrame(reads).to_csv(folder / "reads.csv", index=False)
    articles = {
        "article": [f"a{n}" for n in range(ITEMS)],
        "title": demo_items()["title"],
        "section": demo_items()["genre"],
    }
    pd.DataFrame(articles).to_csv(folder / "articles.csv", index=False)


def _apps(log, folder):
    """As Frappe, whose files have tabs and no times."""
    daytime = np.where(log["time"].dt.hour < 18, "afternoon", "evening")
    uses = log[["user", "item"]].assign(daytime=daytime, weather=np.where(log.index % 3, "sunny", "rainy"))
    uses.to_csv(folder / "frappe.csv", sep="\t", index=False)
    apps = demo_items().rename(columns={"title": "name", "genre": "category"}).assign(item=range(ITEMS))
    apps.to_csv(folder / "meta.csv", sep="\t", index=False)


def _bare(table, path, sep):
    table.to_csv(path, sep=sep, header=False, index=False, encoding="latin-1")


def _movielens(rated, folder):
    _bare(rated, folder / "u.data", "\t")
    films = demo_items().assign(item=range(ITEMS))
    _bare(films.assign(title=films["title"].str.replace("Lisbon", "Évora")), folder / "u.item", "|")
    users = np.arange(USERS)
    people = pd.DataFrame({"user": users, "age": 18 + users, "sex": np.where(users % 2, "F", "M")})
    _bare(people, folder / "u.user", "|")


def _leave_one_out(rated, stem):
    test = rated.groupby("user").tail(1)
    train = rated.drop(test.index)
    _bare(train, f"{stem}.train.rating", "\t")
    _bare(test, f"{stem}.test.rating", "\t")
    rows = [
        [f"({user},{item})", *np.setdiff1d(train["item"], rated["item"][rated["user"] == user])[:99]]
        for user, item in zip(test["user"], test["item"], strict=True)
    ]
    _bare(pd.DataFrame(rows), f"{stem}.test.negative", "\t")


def _adjacency(log, folder):
    test = log.groupby("user").tail(5)
    for name, part in {"train.txt": log.drop(test.index), "test.txt": test}.items():
        lines = (" ".join(map(str, [user, *items])) for user, items in part.groupby("user")["item"])
        (folder / name).write_text("\n".join(lines))
