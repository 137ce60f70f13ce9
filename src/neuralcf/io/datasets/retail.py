"""The tables of the `online-retail` set, derived from UCI's workbook."""

from pathlib import Path

import pandas as pd

from neuralcf.core.errors import log

RAW_TYPES = {"InvoiceNo": "string", "StockCode": "string", "Description": "string", "CustomerID": "Int64"}


def convert(workbook: Path, folder: Path) -> None:
    """Write raw.csv.gz, purchases.csv.gz and products.csv into `folder`."""
    log.info("Converting the workbook to CSV. This takes about a minute, once.")
    raw = pd.read_excel(workbook, engine="openpyxl", dtype=RAW_TYPES)
    purchases, products = derive(raw)
    for name, table in {"raw.csv.gz": raw, "purchases.csv.gz": purchases, "products.csv": products}.items():
        table.to_csv(folder / name, index=False, lineterminator="\n")


def derive(raw: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the lines where a known customer bought a product, and each product's usual title and price."""
    lines = raw[
        raw["CustomerID"].notna()
        & (raw["Quantity"] > 0)
        & (raw["UnitPrice"] > 0)
        & ~raw["InvoiceNo"].str.startswith("C")  # cancellations
        & raw["StockCode"].str.match(r"\d{5}")  # not postage, fees or manual entries
    ]
    names = {"CustomerID": "customer", "StockCode": "product", "Quantity": "quantity", "InvoiceDate": "time"}
    purchases = lines[list(names)].rename(columns=names)

    by_product = lines.assign(title=lines["Description"].str.strip()).groupby(purchases["product"])
    products = by_product.agg(
        title=("title", lambda titles: titles.mode().min()), price=("UnitPrice", "median")
    )
    return purchases, products.round({"price": 3}).reset_index()
