"""What counts as a like, as a log is read."""

import logging

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError


@pytest.fixture
def read(tmp_path):
    """Reads a file in which one user has a row a day for the item of each (item, *cells)."""

    def read(columns, rows, **options):
        lines = [
            ",".join(map(str, ["u", f"2024-01-{day % 28 + 1:02}", *row])) for day, row in enumerate(rows)
        ]
        (tmp_path / "log.csv").write_text("\n".join([f"user,time,item,{columns}", *lines, ""]), "utf-8")
        return neuralcf.read(tmp_path / "log.csv", **options)

    return read


def items(data, matrix):
    return "" if matrix is None else "".join(sorted(set(data.items.ids[matrix.indices])))


def judged(data):
    """The items that are liked, and those that are disliked."""
    return items(data, data.matrix), items(data, data.disliked)


def lettered(values, times=1):
    return list(zip("abcdefghij", values, strict=False)) * times


@pytest.mark.parametrize(
    ("ratings", "likes", "dislikes"),
    [
        ([0.5, 3, 4, 5], "cd", "a"),
        ([0.5, 0.5, 1, 3, 4.5], "e", "abc"),
        ([1, 2, 3, 4, 5], "de", "ab"),
        ([4, 5, 4, 5], "abcd", ""),
        ([0, 1, 1], "bc", "a"),
        ([1, 1, 1], "abc", ""),
        ([-1, 1, 1], "bc", "a"),
        ([-1, 0, "+1"], "c", "a"),
        ([0.1, 0.5, 0.9], "c", "a"),
        ([2, 5, 6, 8, 10], "de", "a"),
        ([8, 9, 10], "abc", ""),
        ([10, 55, 80, 100], "cd", "a"),
        (['"1,5"', '"3,0"', '"4,5"', 5], "cd", "a"),
        ([-8.5, -3, -1, 6.2, 99], "de", "abc"),
    ],
)
@pytest.mark.parametrize("times", [1, 10])
def test_ratings_are_graded_on_their_scale_and_none_is_offered_again(read, ratings, likes, dislikes, times):
    data = read("rating", lettered(ratings, times))
    assert judged(data) == (likes, dislikes)
    assert data.seen.nnz == len(ratings)


@pytest.mark.parametrize("header", ["", "user,item,score\n", "user,item,plays\n"])
@pytest.mark.parametrize("most", [9, 80, 3000])
def test_play_counts_are_all_likes(tmp_path, header, most):
    plays = [*np.minimum(np.random.default_rng(0).zipf(1.8, 99), most), most]
    rows = [f"u{n % 7},i{n},{count}\n" for n, count in enumerate(plays)]
    (tmp_path / "plays.csv").write_text(header + "".join(rows))
    data = neuralcf.read(tmp_path / "plays.csv")
    assert data.matrix.nnz == 100 and data.disliked is None


def test_ratings_that_may_be_counts_are_refused(read):
    rows = lettered([1, 1, 1, 1, 1, 2, 2, 3, 4], 3)
    with pytest.raises(NeuralCFError, match=r"counts or stars.*all_likes.*min_rating"):
        read("rating", rows)
    assert read("rating", rows, all_likes=True).matrix.nnz == 9
    assert judged(read("rating", rows, min_rating=3))[0] == "hi"


def test_a_code_for_no_rating_is_left_out_and_counted(read, caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        data = read("rating", lettered([-1, 2, 3, 4, 5], 2))
    assert np.isnan(data.rating).sum() == 2 and np.nanmin(data.rating) == 2
    assert "The rating -1, in 2 rows, is read as no rating" in caplog.text


@pytest.mark.parametrize(
    ("column", "yes", "no", "dislikes"),
    [
        ("label", 1, 0, ""),
        ("Label", "Yes", "NO", ""),
        ("label", 1, -1, "c"),
        ("clicked", "TRUE", "FALSE", ""),
        ("is_click", "1.0", "0.0", ""),
        ("label", "WAHR", "FALSCH", ""),
        ("label", "oui", "non", ""),
        ("liked", "y", "n", "c"),
        ("vote", "+1", -1, "c"),
        ("vote", "up", "down", "c"),
        ("label", "positive", "negative", "c"),
        ("reaction", "👍", "👎", "c"),
        ("returned", 0, 1, "c"),
        ("IsCancelled", "", "true", ""),
        ("quantity", 2, -1, "c"),
        ("Qty", 2, 0, ""),
        ("units", 2, "\u22121", "c"),
        ("Menge", 2, "1-", "c"),
        ("quantity", 2, "(1)", "c"),
        ("status", "completed", "cancelled", ""),
        ("Order Status", "in transit", "CANCELED", ""),
        ("financial_status", "partially_refunded", "refunded", "c"),
        ("status", "Shipped", "Shipped - Returned to Seller", "c"),
        ("status", "return rejected", "Returned", "c"),
        ("payment_status", "paid", "failed", ""),
        ("Bestellstatus", "Zugestellt", "Storniert", ""),
        ("estado", "entregado", "devuelto", "c"),
        ("주문상태", "배송완료", "주문취소", ""),
        ("event", "Purchase", "Refund", "c"),
        ("feedback_type", "like", "dislike", "c"),
        ("eventName", "ProductPurchased", "OrderRefunded", "c"),
        ("transaction_type", "SALE", "RETURN", "c"),
        ("행동", "구매", "반품", "c"),
    ],
)
def test_a_column_that_rules_a_row_out(read, column, yes, no, dislikes):
    rows = lettered([yes, yes, no])
    data = read(column, rows)
    assert judged(data) == ("ab", dislikes)
    assert judged(neuralcf.read(data.to_frame())) == ("ab", dislikes)
    assert judged(read(column, rows, all_likes=True)) == ("abc", "")


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("label", ["EMI", "Sony", "0"]),
        ("state", ["OK", "NY", "New York"]),
        ("status", ["single", "married", "rejected"]),
        ("status", ["new", "returning", "returning"]),
        ("status", ["active", "active", "expired"]),
        ("units", ["kg", "m", "kg"]),
        ("stock_quantity", [0, 0, 5]),
        ("trip_type", ["return", "return", "one way"]),
        ("payment_type", ["Apple Pay", "Google Pay", "card"]),
        ("is_weekend", [0, 1, 0]),
    ],
)
def test_a_column_whose_values_or_subject_are_others_is_not_used(read, column, values):
    assert judged(read(column, lettered(values))) == ("abc", "")


@pytest.mark.parametrize(
    ("column", "values", "option"),
    [
        ("quantity", [-1, -2, 1], "quantity_col"),
        ("status", ["cancelled", "cancelled", "paid"], "status_col"),
        ("returned", [1, 1, 0], "label_col"),
    ],
)
def test_a_column_that_would_rule_out_most_rows_is_refused(read, column, values, option):
    with pytest.raises(NeuralCFError, match=f"in 2 of 3 rows.*{option}"):
        read(column, lettered(values))
    assert judged(read(column, lettered(values), **{option: "none"})) == ("abc", "")


@pytest.mark.parametrize("column", ["quantity", "label"])
def test_one_bad_cell_is_named_and_does_not_switch_its_column_off(read, column):
    with pytest.raises(NeuralCFError, match=f"about 1.*{column}_col"):
        read(column, [("z", "about 1"), *lettered([1, 1, 0], 30)])


def test_quantities_are_netted(read):
    rows = [("a", 10), ("a", -1), ("b", 2), ("b", -2), ("c", 1), ("c", -1), ("c", 1), ("d", 3)]
    assert judged(read("quantity", rows)) == ("acd", "b")
    typed = [(item, abs(count), "purchase" if count > 0 else "return") for item, count in rows]
    assert judged(read("quantity,event", typed)) == ("acd", "b")


def test_a_cancelled_order_undoes_only_itself(read):
    data = read(
        "status", [("a", "paid"), ("a", "cancelled"), ("b", "cancelled"), ("c", "paid"), ("d", "paid")]
    )
    assert judged(data) == ("acd", "") and items(data, data.seen) == "acd"


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ("purchase return", "dislike"),
        ("return purchase purchase", "like"),
        ("purchase return view", "dislike"),
        ("like dislike", "dislike"),
        ("dislike like", "like"),
        ("purchase view", "like"),
        ("view", "offered"),
        ("add_to_cart remove_from_cart", "offered"),
        ("purchase add_to_cart remove_from_cart", "like"),
        ("purchase cancel", "offered"),
        ("purchase purchase cancel", "like"),
        ("like unlike", "offered"),
        ("wiggle", "offered"),
    ],
)
def test_the_latest_like_or_dislike_decides_in_a_shop(read, events, kind):
    data = read("event", [("z", "purchase"), *(("a", event) for event in events.split())])
    assert judged(data) == {"like": ("az", ""), "dislike": ("z", "a"), "offered": ("z", "")}[kind]
    assert kind != "offered" or items(data, data.seen) == "z"


def test_the_latest_is_by_time_and_not_by_row():
    rows = {"user": "u", "item": [*"aabb"], "rating": [5, 1, 5, 1]}
    times = ["2024-02-01", "2024-01-01", "2024-01-01", "2024-02-01"]
    assert judged(neuralcf.read(pd.DataFrame(rows | {"time": times}))) == ("a", "b")


def test_with_no_purchases_a_view_is_a_like(read):
    data = read("event", lettered(["view", "like", "dislike", "impression"]))
    assert judged(data) == ("ab", "c") and items(data, data.seen) == "ab"


def test_unknown_and_empty_types_are_neutral_and_are_counted(read, caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        data = read("event_type", lettered(["purchase", "wiggle", "", ""]))
    assert judged(data) == ("a", "") and items(data, data.with_neutral.matrix) == "abcd"
    assert "neutral = wiggle (1), no type (2)" in caplog.text


def test_types_of_which_none_is_a_like_are_refused_until_one_is_named(read):
    rows = lettered(["t1", "t2", "t3"])
    with pytest.raises(NeuralCFError, match=r"None of the types.*t1.*target"):
        read("event", rows)
    assert judged(read("event", rows, target="t1", dislike="t3")) == ("a", "c")


def test_a_constant_column_is_not_taken_for_the_types(read):
    data = read("event,type", [("a", "interaction", "click"), ("b", "interaction", "purchase")])
    assert data.schema.event_col == "type" and judged(data) == ("b", "")


def test_options_override_the_names_and_the_scale(read):
    events = lettered(["view", "purchase", "return", "skip"])
    assert judged(read("event", events, target="view", dislike="skip")) == ("a", "cd")
    assert judged(read("event", events, target="return")) == ("c", "")
    assert judged(read("rating", lettered([1, 2, 3, 4]), min_rating=2)) == ("bcd", "a")
    assert judged(read("rating", lettered([1, 4, 5]), min_rating=5)) == ("c", "a")


@pytest.mark.parametrize(
    ("cells", "dislikes"),
    [
        ("yes,Yes,no", ""),
        ("1,TRUE,N", ""),
        ("x,X,", ""),
        ("ja,ja,nein", ""),
        ("5,4,1", "c"),
    ],
)
def test_the_cells_of_a_matrix(tmp_path, cells, dislikes):
    (tmp_path / "sheet.csv").write_text(f"user,a,b,c\nu,{cells}\nv,{cells}\n")
    assert judged(neuralcf.read(tmp_path / "sheet.csv", format="matrix")) == ("ab", dislikes)


@pytest.mark.parametrize(
    ("column", "good", "bad", "dislikes"),
    [
        ("My Rating", 5, 1, "c"),
        ("rating (1-5)", 4.5, 0.5, "c"),
        ("review_stars", 5, 1, "c"),
        ("vote", 9, 2, "c"),
        ("rating", "up", "down", "c"),
        ("rating", "TRUE", "FALSE", "c"),
        ("label", "pos", "neg", ""),
        ("click_label", 1, 0, ""),
        ("return_flag", "N", "Y", "c"),
        ("pieces", 2, -1, "c"),
        ("amount", 7.5, -7.5, "c"),
        ("delivery_status", "Delivered", "Returned", "c"),
        ("return_status", "Not Returned", "Returned", "c"),
        ("fulfillment_status", "fulfilled", "cancelled", ""),
        ("movement", "sale", "return", "c"),
        ("status", "liked", "disliked", "c"),
    ],
)
def test_a_less_usual_name_is_used_if_the_cells_bear_it_out(read, column, good, bad, dislikes):
    assert judged(read(column, [("a", good), ("b", good)] * 2 + [("c", bad)])) == ("ab", dislikes)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("avg_rating", [5, 4, 1]),
        ("hotel_stars", [5, 4, 1]),
        ("product_rating", [4.3, 3.9, 1.2]),
        ("amount", [7.5, 0, 2]),
        ("subscription_status", ["active", "active", "cancelled"]),
        ("type", ["book", "bag", "watch"]),
        ("category", ["toys", "sale", "returns"]),
        ("deal", ["sale", "rent", "rent"]),
    ],
)
def test_a_column_about_something_else_changes_no_like(read, column, cells):
    assert judged(read(column, lettered(cells))) == ("abc", "")


def test_a_status_in_another_language_is_known_before_its_first_cancellation(read):
    assert judged(read("Status", [("a", "geliefert")] * 300 + [("b", "storniert")])) == ("a", "")


def test_the_plain_name_wins_over_a_loose_one(read):
    data = read(
        "financial_status,fulfillment_status", [("a", "paid", "fulfilled")] * 2 + [("b", "refunded", "")]
    )
    assert judged(data) == ("a", "b")


@pytest.mark.parametrize(("column", "cell"), [("My Rating", 1), ("what", "dislike")])
def test_a_later_table_may_hold_a_dislike_under_a_less_usual_name(column, cell):
    log = pd.DataFrame({"user": list("uuvv"), "item": list("abac"), "rating": [5, 4, 4, 5]})
    model = neuralcf.train(log, "popular")
    model = model.update(pd.DataFrame({"user": ["u"], "item": ["c"], column: [cell]}), gate=False)
    assert judged(model.data) == ("abc", "c")
