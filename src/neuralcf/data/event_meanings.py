"""What the well-known names of event types mean."""

import re
from typing import Literal

Meaning = Literal[
    "purchase",
    "like",
    "cart",
    "view",
    "dislike",
    "return",
    "undo purchase",
    "undo like",
    "undo cart",
    "unknown",
]

UNDONE_BY: dict[Meaning, Meaning] = {"undo purchase": "purchase", "undo like": "like", "undo cart": "cart"}
"""For each meaning that takes an earlier event back, the meaning of that earlier event."""

_LIST = "cart|basket|bag|wish ?list|watch ?list|favou?rites?"

# The first pattern that is found among a name's words decides, so "order cancelled" is no purchase.
_PATTERNS: tuple[tuple[Meaning, str], ...] = (
    ("undo like", r"un ?(like|favou?rite|follow|subscribe|bookmark|save|star)d?|un ?(follow|bookmark)ed"),
    (
        "undo like",
        r"(remove|delete)d? (from )?(like|favou?rite|bookmark|follow)s?|(like|favou?rite) removed?",
    ),
    ("undo cart", rf"(remove|delete|clear)d? ?(\w+ )?(from)? ?({_LIST})|({_LIST}) ?(remove|delete)d?|uncart"),
    ("undo cart", "^(product|item) removed$"),
    (
        "undo purchase",
        r"cancel(l?ed|l?ation)?|void(ed)?|(order|purchase|payment|transaction) (failed|declined)",
    ),
    ("return", r"return(s|ed)?|refund(s|ed)?|charge ?back|반품|환불|返品|退货|retoure|devoluci[oó]n"),
    ("dislike", r"dis ?like[sd]?|thumbs? ?down|down ?voted?|vote down|not? interested|hated?|hide|hidden"),
    ("dislike", r"block(ed)?|reject(ed)?|dismiss(ed)?|negative|not (like|helpful|recommend)\w*|싫어요"),
    ("unknown", r"impressions?|shown|skip(ped)?|not?|un\w+ed|(item|product) list|search\w*|abandon\w*"),
    ("view", r"view\w* (cart|order|reviews?)|(cart|order|reviews?) view\w*"),
    ("cart", r"(add\w*? ?(to)? ?)?(carts?|basket|bag)( ?add)?|장바구니|加购"),
    ("cart", r"(add\w*? ?(to)? ?)?(wish|watch) ?list\w*|product added"),
    (
        "cart",
        r"(begin|start\w*) check ?out|check ?out start\w*",
    ),
    (
        "purchase",
        r"purchase[sd]?|buy|bought|order(s|ed)?|transaction|check ?out|paid|pay|sale|sold|conversion",
    ),
    ("purchase", r"book(ed|ing)|rent(ed|al)?|구매|주문|購入|购买|kauf|achat|compra"),
    (
        "like",
        r"like[sd]?|love[sd]?|fav(ou?rite)?[sd]?|thumbs? ?up|up ?voted?|vote up|star(red)?|positive|좋아요",
    ),
    ("like", r"bookmark(ed)?|saved?|follow(ed)?|subscribed?|shared?|comment(ed)?|rated?|rating|review(ed)?"),
    ("like", r"appl(y|ied|ication)|enrol+(ed|ment)?|install(ed)?|download(ed)?|collect(ed)?"),
    ("view", r"(page ?)?view(s|ed)?|pv|click(s|ed)?|read|open(ed)?|visit(ed)?|browsed?|details?|select item"),
    ("view", r"play(s|ed)?|watch(ed)?|listen(ed)?|stream(ed)?|check ?in|조회|클릭|閲覧|浏览|点击"),
)


def type_name(text: object) -> str:
    """Return one spelling for a type of event, whatever its letter case."""
    return str(text).strip().casefold()


def meaning_of(name: str) -> Meaning:
    """Return the meaning of a type's name, such as "undo cart" for `remove_from_cart`."""
    words = " ".join(re.findall(r"[^\W_]+", type_name(name)))
    found = (meaning for meaning, pattern in _PATTERNS if re.search(rf"(?<!\w)(?:{pattern})(?!\w)", words))
    return next(found, "unknown")
