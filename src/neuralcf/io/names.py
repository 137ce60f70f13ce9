"""Guess a column's role from its name.

These are examples of the names that fit each role:

- The user: `user`, `userId`, `CustomerID`, `client_no`, `member`, `visitorid`, `reviewerID`, `UserGuid`,
  `student_id`.
- The item: `item`, `product`, `MovieID`, `artistID`, `StockCode`, `sku`, `asin`, `ISBN`, `content_id`,
  `job_id`.
- The session: `session`, `basket`, `order_id`, `InvoiceNo`, `visit_id`, a `Transaction` of serial numbers, or
  a `Name` such as `#1001`.
- The type of event: `event`, `event_type`, `action`, `behavior`.
"""

import re
from collections.abc import Sequence

_ID = "(?: ?(?:id|code|no|nr|num|number|key|idx|index|uuid|guid|ref|hash))"
_USER = "(user|customer|cust|client|member|visitor|buyer|shopper|reviewer|listener|viewer|reader|subscriber)"
_ITEM = (
    "(item|product|prod|movie|film|artist|track|song|album|book|article|stock|sku|asin|isbn|game|video|anime"
    "|app|business|venue|recipe|course|listing)"
)
_EVENT = (
    "(event|order|invoice|purchase|transaction|review|rating|click|view|visit|unix|unix ?review|created?)"
)
# Korean, Japanese, Chinese, German, French and Spanish.
_ID_BEFORE = "(?:(?:id|code|c[óo]digo|n[uú]m[ée]ro|no?|r[ée]f|identifiant)(?: (?:de|du|del))?(?: la?)? ?)"
_ID_AFTER = "(?: ?(?:id|no|nr|번호|코드|아이디|コード|番号|编号|編號|编码|号|nummer|code))"
_FOREIGN = {
    "user": (
        "고객|사용자|회원|유저|ユーザー?|顧客|会員|用户|用戶|客户|客戶|顾客|会员"
        "|kunden?|benutzer|nutzer|utilisateur|client|usuario|cliente"
    ),
    "item": (
        "상품|제품|품목|아이템|영화|商品|製品|アイテム|产品|產品|物品|电影"
        "|artikel|produkt|produit|article|producto|art[íi]culo|pel[íi]cula"
    ),
    "session": (
        "주문|세션|注文|セッション|订单|訂單|会话|bestell|auftrags|rechnungs|commande|facture|pedido|factura"
    ),
    "time": (
        ".*(일시|일자|날짜|시간|시각|日時|日付|時刻|时间戳?|時間|日期|datum|zeit|zeitpunkt|zeitstempel)"
        "|(horodatage|fecha)( .*)?"
    ),
    "rating": (
        "평점|별점|점수|評価|評点|评分|評分"
        "|bewertung|sterne|note|évaluation|valoraci[óo]n|calificaci[óo]n|puntuaci[óo]n"
    ),
    "title": "제목|タイトル|标题|標題|titre|t[íi]tulo",
    "name": "명|이름|名称?|名前|名稱|name|bezeichnung|nom|nombre|libell[ée]|d[ée]signation",
    "description": "설명|説明文?|描述|简介|beschreibung|descriptif|description|descripci[óo]n",
}
_OF_ITEM = f"(?:(?:{_FOREIGN['item']}) ?)?({{}})(?:(?: (?:de|du|del))?(?: la?)? ?(?:{_FOREIGN['item']}))?"
"""A word that is alone or beside one for an item, as in `Artikelname` and `nombre del producto`."""
DEVICE_ID = "user pseudo id|anonymous id"
NOT_THE_EVENT = r"(?!.*(birth|release|sign ?up|regist|expir|join|update|valid|watch time|play time|dwell))"
_NO_TIME = (
    r"phone|mobile|\b(tel|fax|ip|ean|upc|gtin|zip|card)\b|hash|seed|price|amount|total|cost|value|revenue|budget"
    "|gross|size|bytes|count|views|plays|population|duration"
)
_NOT_AN_OPINION = (
    r"avg|average|mean|count|total|ratings|predict|hotel|seller|store|shop|driver|host|imdb|critic|content|mpaa"
    r"|parental|maturity|credit|risk|energy|safety|difficulty|elo|\b(age|id|min|max|scale|number)\b"
)
"""The words of a rating that is not this user's own verdict on this item."""
# For each role, patterns for the words of a name, from the most certain to the least.
_ROLE_PATTERNS = {
    "user": (
        f"{_USER}s?{_ID}?|uid",
        f"(?:.* )?{_USER}{_ID}",
        f"{_USER} ?name|(person|account|player){_ID}?",
        f"{_ID_BEFORE}?({_FOREIGN['user']}){_ID_AFTER}?",
        f"{DEVICE_ID}|e ?mail",
        (
            f"(student|learner|pupil|applicant|candidate|employee|patient|patron|borrower|donor|guest|profile){_ID}?"
        ),
        f"(household|contact|distinct){_ID}",
    ),
    "item": (
        f"{_ITEM}s?{_ID}?|iid",
        f"(?:.* )?{_ITEM}{_ID}|.* (sku|asin)",
        f"{_ITEM} ?(name|title)",
        f"{_ID_BEFORE}?({_FOREIGN['item']}){_ID_AFTER}?|aid|line ?item name",
        "(content|job|vacancy|lesson|post|story|news|document|doc|page|episode|show|series|podcast|media|hotel"
        f"|restaurant|place|poi|property|offer|ad|goods|dish|exercise|problem|question|paper|repo){_ID}|job",
    ),
    "time": (
        f"(?:{_EVENT} ?)?(time|date|time ?stamp|date ?time|ts)(?: ?(utc|ms))?|when",
        "(order )?(purchased?|created|placed|ordered) (at|on|date|time|timestamp)",
        f"{NOT_THE_EVENT}(.*(date|timestamp|datetime)|.* (time|at|ts)|.*ed ?(at|on)|(date|timestamp) .*)",
    ),
    "foreign time": (_FOREIGN["time"],),
    "foreign rating": (_FOREIGN["rating"],),
    "loose rating": (
        "(my|your|overall|customer|member|given) (rating|score|stars)",
        f"(?!.*({_NOT_AN_OPINION}))((.* )?(rating|stars|(review|rating) score)( .*)?|rated?|vote|nota|voto)",
    ),
    "position": (
        "(?:(event|item) ?)?(position|pos|step|seq|sequence)(?: ?(no|nr|num|number|index))?",
        "order",
    ),
    "rating": (
        "ratings?|stars?",
        "(user|book|movie|star|review) ?(rating|score)|rating ?value|score|overall",
    ),
    "text": (
        f"(?:{_ITEM} ?)?(title|titel)",
        "(primary|display) ?(title|titel)",
        "original ?(title|titel)",
        f"(?:(?:{_ITEM}|{_USER}|display|full|first|last) ?)?name",
        _OF_ITEM.format(_FOREIGN["title"]),
        _OF_ITEM.format(_FOREIGN["name"]),
        f"(?:(?:{_ITEM}|short|long) ?)?(description|desc)",
        _OF_ITEM.format(_FOREIGN["description"]),
    ),
    "session": (
        f"(?:.* )?(session|basket){_ID}?|(?:.* )?(order|invoice|cart|visit|transaction|receipt){_ID}|invoice",
        f"{_ID_BEFORE}({_FOREIGN['session']})|({_FOREIGN['session']}){_ID_AFTER}",
    ),
    "till number": (f"(transaction|trans|txn|receipt|ticket|bill|bon|beleg){_ID}?",),
    "event": ("(events?|action|behaviou?r|interaction|activity) ?(type|name|kind)|event|action|behaviou?r",),
    "quantity": ("(.* )?(quantity|qty)( .*)?",),
}


def name_words(name: str) -> str:
    """Split a column's name into lower-case words, so that `CustomerID` gives `customer id`.

    A type after a colon, as in `user_id:token`, is left out.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r":\w+$", "", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def columns_for_role(role: str, names: Sequence[str]) -> list[str]:
    """Return the column names that fit a role best. Of `product` and `product_id`, only the second does.

    A nested column, such as `items.item_id`, also fits by its last part.
    """
    words = {name: name_words(name) for name in names if len(name) < 100}
    for pattern in _ROLE_PATTERNS.get(role, ()):
        found = [
            name
            for name, text in words.items()
            if re.fullmatch(pattern, text)
            or ("." in name and re.fullmatch(pattern, name_words(name.rpartition(".")[2])))
        ]
        if not found:
            continue
        id_stems = {re.sub(f"{_ID}$", "", words[name]) for name in found if re.search(f"{_ID}$", words[name])}
        found = [name for name in found if words[name] not in id_stems]
        # A name that the header repeats was given a suffix, as in `item_3`. It fits just as well.
        repeats = [
            other for other in names for name in found if re.fullmatch(rf"(?i){re.escape(name)}_\d+", other)
        ]
        return found + repeats
    return []


def mentions_user(name: str) -> bool:
    """Return whether a name contains a word for a person, even if it does not look like an id."""
    return bool(re.search(f"{_USER}|e ?mail", name_words(name)))


def match_column(name: str | None, names: Sequence[str]) -> str | None:
    """Return the one of `names` that `name` means, in any letter case and with any marks between words."""
    if name is None or name in names:
        return name
    letters = name_words(name).replace(" ", "")
    return next((other for other in names if letters and name_words(other).replace(" ", "") == letters), None)


def may_be_unix_time(name: str) -> bool:
    """Return whether a column with this name could hold Unix times, and not ids, phones or amounts."""
    words = name_words(name)
    has_role = any(columns_for_role(role, [name]) for role in _ROLE_PATTERNS if "time" not in role)
    return not (has_role or re.search(f"{_ID}$|{_NO_TIME}", words)) and bool(re.match(NOT_THE_EVENT, words))


def is_later_step(name: str) -> bool:
    """Return whether a name is that of a step which only some orders reach, as `ship_date` is."""
    return bool(
        re.search(r"\b(ship|deliver|dispatch|fulfil|refund|return|cancel|versand|liefer)", name_words(name))
    )


def may_be_duration(name: str) -> bool:
    """Return whether a name such as `session_time` could as well be a length of time as a point in it."""
    words = name_words(name)
    return words.endswith(" time") and not re.fullmatch(_ROLE_PATTERNS["time"][0], words)
