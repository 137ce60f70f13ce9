"""The meanings of the well-known names of event types."""

import re
from collections.abc import Iterable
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

_LIST = "cart|basket|bag|wish ?list|watch ?list"
_LIKE = "like|favou?rite|fav|follow|subscribe|bookmark|save|star"
_CHECKOUT = "check ?out"
_JOINED_NOUN = r"^(product|item|order)(?=[a-z]{4})|(?<=[a-z]{3})(product|item|content|completed?)$"
"""A word that names in one letter case run into the next, as in `PRODUCTVIEWED`."""

# The first meaning with a pattern among a name's words decides, so "order cancelled" is no purchase.
_ENGLISH: tuple[tuple[Meaning, *tuple[str, ...]], ...] = (
    (
        "unknown",
        r"(return|refund|cancel)\w* (cancel\w*|rejected|declined|denied|visit\w*|policy)",
        r"(cancel|reject|undo|remove)\w* (return|refund|dislike)",
        r"(not?|non) (return|refund|cancel)\w*",
    ),
    ("undo like", rf"un ?({_LIKE})(e?d)?", rf"(remove|delete|undo|cancel)\w* (from )?({_LIKE})s?"),
    ("undo like", rf"({_LIKE})s? (remove|delete)d?"),
    ("undo cart", rf"(remove|delete|clear)d? ?(\w+ )?(from)? ?({_LIST})", rf"({_LIST}) ?(remov|delet)\w+"),
    ("undo cart", "uncart", "^(product|item) removed$"),
    ("undo purchase", r"cancel(l?ed|l?ations?)?|void(ed)?"),
    ("undo purchase", r"(order|purchase|payment|transaction) (failed|declined)", r"(failed|declined) \w+"),
    ("return", r"return(s|ed)?|refund(s|ed)?|charge ?back"),
    ("dislike", r"dis ?like[sd]?|thumbs? ?down|down ?vote[sd]?|vote down|^down$|swipe left|hated?|negative"),
    ("dislike", r"not? ?interested|not (like|helpful|recommend)\w*|do(n t| not) (like|recommend)"),
    ("dislike", r"hide|hidden|block(ed)?|reject(ed)?|dismiss(ed)?"),
    ("unknown", r"impressions?|shown|skip(ped)?|not?|un\w+ed|(item|product) list|search\w*|abandon\w*"),
    ("view", r"view\w* (cart|order|reviews?)", r"(cart|order|reviews?) (page )?view\w*"),
    ("cart", r"(add\w*? ?(to)? ?)?(carts?|basket)( ?add)?", r"add\w*? ?(to)? ?bag|bag ?add", "product added"),
    ("cart", r"(add\w*? ?(to)? ?)?(wish|watch) ?list\w*"),
    ("cart", rf"(begin|start|initiat|view)\w* ?{_CHECKOUT}", rf"{_CHECKOUT} ?(start|step|progress|init)\w*"),
    ("purchase", r"purchase[sd]?|buy|bought|order(s|ed)?|transactions?|paid|pay|sales?|sold|conversion"),
    ("purchase", f"{_CHECKOUT}s?", r"book(ed|ing)|rent(ed|al)?"),
    ("like", r"like[sd]?|love[sd]?|fav(ou?rite)?[sd]?|thumbs? ?up|up ?vote[sd]?|vote up|^up$|swipe right"),
    ("like", r"star(red)?|positive|recommended|bookmark(ed)?|saved?|follow(ed)?|subscribed?|shared?"),
    ("like", r"comment(ed)?|rated?|rating|review(ed)?|collect(ed)?"),
    ("like", r"appl(y|ied|ication)|enrol+(ed|ment)?|install(ed)?|download(ed)?"),
    ("view", r"(page ?)?view(s|ed)?|pv|click(s|ed)?|read|open(ed)?|visit(ed)?|browsed?|details?|select item"),
    ("view", r"play(s|ed)?|watch(ed)?|listen(ed)?|stream(ed)?|check ?in"),
)
# German, French and Spanish words, and then Korean, Japanese and Chinese ones, which need no spaces.
_FOREIGN: tuple[tuple[Meaning, str, str], ...] = (
    (
        "undo like",
        "ya no me gusta",
        "(좋아요|찜) ?(취소|해제)|(いいね|お気に入り)(解除|削除)|取消(收藏|点赞|关注)",
    ),
    (
        "undo cart",
        r"warenkorb entfern\w+|(retrait|suppression) (du )?panier|(quitar|eliminar) (del )?carrito",
        r"장바구니\w* ?(삭제|제거|취소)|カート\w*削除|(移出|删除)购物车|取消加购",
    ),
    ("undo purchase", r"storn\w+|annul\w+|cancela(d[oa]|ci[oó]n)|anulad[oa]", "취소|キャンセル|取消"),
    (
        "return",
        r"retour\w*|rückgabe|(rück)?erstatt\w+|rembours\w+|devoluci[oó]n|devuelt[oa]|reembols\w+",
        "반품|환불|返品|返金|退货|退款",
    ),
    (
        "dislike",
        "gefällt mir nicht|n aime pas|no me gusta",
        "싫어요|관심 ?없음|低評価|興味なし|不喜欢|不感兴趣",
    ),
    ("view", "ansicht|aufruf|klick|vue|clic|vista|visita", "조회|클릭|閲覧|クリック|浏览|点击"),
    ("cart", "warenkorb|panier|carrito|cesta", "장바구니|カート|加购|购物车"),
    (
        "purchase",
        r"(ge)?kauft?|bestellung|verkauf|achat|commande|vente|compra|pedido|venta",
        "구매|주문|購入|注文|购买|下单",
    ),
    (
        "like",
        "gefällt mir|favorit|j aime|favoris?|me gusta|favorito",
        "좋아요|찜|いいね|お気に入り|高評価|喜欢|点赞|收藏",
    ),
)
_PATTERNS: tuple[tuple[Meaning, str], ...] = (
    *((meaning, rf"\b(?:{words})\b|{unspaced}") for meaning, words, unspaced in _FOREIGN),
    *((meaning, rf"\b(?:{'|'.join(patterns)})\b") for meaning, *patterns in _ENGLISH),
)


def type_name(text: object) -> str:
    """Return one spelling for a type of event, whatever its letter case."""
    return str(text).strip().casefold()


def meaning_of(spelling: str) -> Meaning:
    """Return the meaning of a type's name, such as "undo cart" for `remove_from_cart` or `RemoveFromCart`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", spelling[:100])
    spaced = spaced.replace("\N{THUMBS UP SIGN}", " like ").replace("\N{THUMBS DOWN SIGN}", " dislike ")
    words = " ".join(re.findall(r"[^\W_]+", re.sub(_JOINED_NOUN, r" \g<0> ", type_name(spaced))))
    return next((meaning for meaning, pattern in _PATTERNS if re.search(pattern, words)), "unknown")


def meanings_of(spellings: Iterable[str]) -> dict[str, Meaning]:
    """Return the meaning of each of a log's types. Beside purchases, a checkout only leads to one."""
    meanings = {type_name(spelling): meaning_of(spelling) for spelling in spellings}
    checkouts = [name for name in meanings if re.fullmatch(r"check[\W_]?outs?", name)]
    if any(meaning == "purchase" and name not in checkouts for name, meaning in meanings.items()):
        meanings |= dict.fromkeys(checkouts, "cart")
    return meanings
