"""The limits on a request. The OpenAPI document states them, and GET /info reports them."""

BODY_BYTES = 2**20
BODY_SECONDS = 10
HEADER_SECONDS = 10
USERS, LISTED = 1000, 100_000
"""The most users in one request, and the most items in all their lists."""
K = 1000
HISTORY = 1000
FILTER = 50_000
"""The most ids in `only`, and in `exclude`."""
PAIRS = 1000
EVENTS = 1000
"""The most events, or items, in one write."""
RULES = 20
"""The most conditions in `filter`, and columns in `max_per`."""
TEXT = 4096
"""The most characters in an id or a value of the context."""
WAITING = {"quick": 512, "medium": 128, "slow": 32, "write": 256}
"""The most requests that may wait in each queue."""
CONNECTIONS = 2048

REPORTED = {
    "body_bytes": BODY_BYTES,
    "k": K,
    "history": HISTORY,
    "only": FILTER,
    "exclude": FILTER,
    "pairs": PAIRS,
    "events": EVENTS,
    "waiting": WAITING,
}
