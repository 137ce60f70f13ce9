"""The data sets that are known by name: where their files are, and how they are read."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from neuralcf.core.errors import NeuralCFError, file_error, log, unknown_name
from neuralcf.core.spelling import either, option
from neuralcf.io.datasets import retail
from neuralcf.io.datasets.downloads import Download, fetch, require_checksums
from neuralcf.io.datasets.generated import demo_log


@dataclass(frozen=True)
class ItemTable:
    """A file whose first two columns are an item's id and its title."""

    file: str
    options: dict[str, Any]
    """The arguments with which `pandas.read_csv` reads the file."""


@dataclass(frozen=True)
class NamedSet:
    """A public data set: its terms of use, its downloads, and the name of the file for each part."""

    terms: str
    downloads: tuple[Download, ...]
    options: dict[str, Any]
    """The options with which `neuralcf.read` reads the logs."""
    train: str
    test: str | None = None
    negatives: str | None = None
    items: ItemTable | None = None


_GITHUB = "https://raw.githubusercontent.com"
_NCF = f"{_GITHUB}/hexiangnan/neural_collaborative_filtering/master/Data"
_NGCF = f"{_GITHUB}/xiangwang1223/neural_graph_collaborative_filtering/master/Data"
_LIGHTGCN = f"{_GITHUB}/kuandeng/LightGCN/master/Data"
_MOVIELENS_TERMS = (
    "for research, with credit to GroupLens; no redistribution or commercial use without permission"
)
_MOVIELENS_COLUMNS = {"user_col": "userId", "item_col": "movieId"}
_OLD_ITEM_TABLE = {"header": None, "encoding": "latin-1", "quoting": csv.QUOTE_NONE, "engine": "python"}


def _movielens(
    name: str,
    ratings: str,
    options: dict[str, Any],
    items: ItemTable,
    others: tuple[str, ...],
    checksum: str | None,
    terms: str = _MOVIELENS_TERMS,
) -> NamedSet:
    """Describe a MovieLens archive. `others` are the members to unpack beside the ratings and items."""
    url = f"https://files.grouplens.org/datasets/movielens/{name}.zip"
    archive = Download(url, (*others, items.file, ratings), checksum, zip_folder=name)
    return NamedSet(terms, (archive,), options, ratings, items=items)


def _from_repository(
    url: str, files: tuple[str, ...], options: dict[str, Any], terms: str, blobs: tuple[str, ...]
) -> NamedSet:
    """Describe a set with an official split, whose files are in a git repository.

    `files` and their git hashes, `blobs`, are in the order train, test, negatives.
    """
    downloads = tuple(
        Download(f"{url}/{file}", (file,), f"git:{blobs[n]}" if blobs else None)
        for n, file in enumerate(files)
    )
    return NamedSet(
        terms,
        downloads,
        options | {"all_likes": True},
        files[0],
        files[1],
        files[2] if len(files) > 2 else None,
    )


def _leave_one_out(stem: str, terms: str, *blobs: str) -> NamedSet:
    """Describe a set in the NCF authors' layout, with one test item and its negatives for each user."""
    files = (f"{stem}.train.rating", f"{stem}.test.rating", f"{stem}.test.negative")
    return _from_repository(_NCF, files, {"sep": "\t"}, terms, blobs)


def _adjacency(url: str, terms: str, *blobs: str) -> NamedSet:
    """Describe a set in the NGCF authors' layout, with lines of `user item item ...`."""
    return _from_repository(url, ("train.txt", "test.txt"), {"format": "adjacency"}, terms, blobs)


SETS = {
    "ml-100k": _movielens(
        "ml-100k",
        "u.data",
        {"sep": "\t"},
        ItemTable("u.item", _OLD_ITEM_TABLE | {"sep": "|"}),
        ("README", "u.genre", "u.user"),
        "md5:0e33842e24a9c977be4e0107933c0723",
    ),
    "ml-1m": _movielens(
        "ml-1m",
        "ratings.dat",
        {"sep": "::"},
        ItemTable("movies.dat", _OLD_ITEM_TABLE | {"sep": "::"}),
        ("README", "users.dat"),
        "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    ),
    "ml-20m": _movielens(
        "ml-20m",
        "ratings.csv",
        _MOVIELENS_COLUMNS,
        ItemTable("movies.csv", {}),
        ("README.txt",),
        "md5:cd245b17a1ae2cc31bb14903e1204af3",
    ),
    "ml-latest-small": _movielens(
        "ml-latest-small",
        "ratings.csv",
        _MOVIELENS_COLUMNS,
        ItemTable("movies.csv", {}),
        ("README.txt",),
        "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
        "for research, with credit to GroupLens; redistribution under the same terms; "
        "no commercial use without permission",
    ),
    "online-retail": NamedSet(
        "CC BY 4.0; credit Chen, D. (2015), Online Retail, UCI Machine Learning Repository, "
        "doi:10.24432/C5BW33, and say that it was changed",
        (
            Download(
                "https://archive.ics.uci.edu/static/public/352/online+retail.zip",
                ("raw.csv.gz", "products.csv", "purchases.csv.gz"),
                "md5:8f8e6d94ba88f976f4d8290cb2dea7fd",
                workbook="Online Retail.xlsx",
                convert=retail.convert,
            ),
        ),
        {"user_col": "customer", "item_col": "product"},
        "purchases.csv.gz",
        items=ItemTable("products.csv", {}),
    ),
    "ml-1m-ncf": _leave_one_out(
        "ml-1m",
        _MOVIELENS_TERMS,
        "31ba384fd58dac8fbd09d2dfc6616431f3563ab5",
        "1b79e03c96710c3b0c35deb19155ef74f7965a02",
        "c82844fb99d021f94751a6f915a230a1e8b8da92",
    ),
    "gowalla": _adjacency(
        f"{_NGCF}/gowalla",
        "no data licence is given; cite Wang et al. 2019 and Cho et al. 2011",
        "a27782bd7a1d4d0744148dc0460ea94da74763f2",
        "9ed5af4b5d21511f33740b4e22e3852f45671800",
    ),
    "yelp2018": _adjacency(f"{_LIGHTGCN}/yelp2018", "check Yelp's terms for its data; cite Wang et al. 2019"),
    "amazon-book": _adjacency(f"{_NGCF}/amazon-book", "check with its source; cite Wang et al. 2019"),
    "pinterest": _leave_one_out("pinterest-20", "check with its source; cite He et al. 2017"),
}
NAMES = ("demo", *SETS)


def is_name(source: object) -> bool:
    """Return whether a source is the name of one of these sets. A file of the same name wins."""
    return isinstance(source, str) and source in NAMES and not Path(source).is_file()


def data_folder() -> Path:
    """Return the folder of downloaded sets: NEURALCF_DATA, or else the user's cache folder."""
    if folder := os.environ.get("NEURALCF_DATA"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("neuralcf"))


def locate(
    name: str, part: str = "train", threads: int | None = None
) -> tuple[Path | pd.DataFrame, dict[str, Any]]:
    """Return the source of a set's "train" or "test" part, downloaded if need be, and its options."""
    entry = _entry(name)
    if part not in ("train", "test"):
        raise unknown_name("part", part, ("train", "test"))
    if part == "train" and entry is None:
        return demo_log(), {"title_col": "title"}
    if entry is None or not (file := entry.train if part == "train" else entry.test):
        split = either(f"neuralcf.split(neuralcf.read({name!r}))", f"neuralcf split {name} -o DIR")
        raise NeuralCFError(f"The data set {name!r} has no official test part. Make one with: {split}")
    return _ensure_file(name, file), dict(entry.options)


def negatives(name: str) -> Path:
    """Return the path of the authors' file of sampled negatives for each test pair."""
    if (entry := _entry(name)) is None or entry.negatives is None:
        with_negatives = " and ".join(known for known, other in SETS.items() if other.negatives)
        raise NeuralCFError(
            f"The data set {name!r} has no file of negatives; only {with_negatives} do. "
            f"Draw them with {option('sampled', 99)}."
        )
    return _ensure_file(name, entry.negatives)


def titles(name: str) -> dict[str, str] | None:
    """Return the title of each item id, or None if the set has no item table."""
    if (entry := _entry(name)) is None:
        demo = demo_log()
        return dict(zip(demo["item"], demo["title"], strict=True))
    if entry.items is None:
        return None
    path = data_folder() / name / entry.items.file
    if not path.is_file():
        _ensure_file(name, entry.train)
    try:
        table = pd.read_csv(path, usecols=[0, 1], dtype=str, na_filter=False, **entry.items.options)
    except FileNotFoundError:  # the log was put there alone, and is usable without titles
        return None
    except OSError as error:
        raise file_error("read", path, error) from error
    except ValueError as error:
        raise NeuralCFError(
            f"{path} is not a table of ids and titles. Restore it, or delete it to go without titles."
        ) from error
    return dict(table.dropna().itertuples(index=False, name=None))


def _entry(name: str) -> NamedSet | None:
    """Return a set's description, or None for `demo`, which has no files."""
    if name not in NAMES:
        raise unknown_name("data set", name, NAMES)
    return SETS.get(name)


def _ensure_file(name: str, file: str) -> Path:
    """Return the path of a set's file. If it is missing, download all the set's missing files first."""
    folder = data_folder() / name
    path = folder / file
    try:
        if path.is_file():
            return path
        writable = _is_writable(folder)
        if writable:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error("use the data folder (NEURALCF_DATA)", folder, error) from error
    if not writable:
        raise NeuralCFError(
            f"{path} is missing, and it cannot be downloaded because that folder is not writable.\n"
            "Set NEURALCF_DATA to a writable folder, or give the path of a file instead of the name."
        )
    lacking = [
        one for one in SETS[name].downloads if not all((folder / part).is_file() for part in one.files)
    ]
    require_checksums(lacking, folder)
    log.info(f"Fetching {name} into {folder}. Terms of use: {SETS[name].terms}.")
    for download in lacking:
        fetch(download, folder)
    return path


def _is_writable(folder: Path) -> bool:
    """Return whether files may be made in a folder. A read-only mode is respected even for root."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return os.access(nearest, os.W_OK) and bool(nearest.stat().st_mode & 0o222)
