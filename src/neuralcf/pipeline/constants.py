"""The constants of the blend that were chosen by measurement on validation rows, each with its reason."""

DEFAULT_WEIGHTS: dict[str, float] = {
    "model context-ncf": 0.45,
    "model neumf": 0.3,
    "popularity": -0.15,
    "share of likes": 1.0,
    "trend 1/1000": 0.1,
    "trend 1/200": 0.05,
    "trend 1/40": 0.1,
    "age": 0.3,
    "cooccurrence all": 0.3,
    "cooccurrence recent": 0.3,
    "cooccurrence likes": 0.3,
    "cooccurrence dislikes": -0.3,
    "after last": 0.5,
    "ease all": 0.6,
    "ease last": 0.15,
    "graph-filter all": 2.5,
    "ials all": 0.5,
    "log ials all": 1.0,
    "squared words all": 0.25,
    "squared words recent": 0.1,
    "vectors all": 0.25,
    "vectors recent": 0.1,
}
"""The weights of a log with no validation rows, and the mean of the prior for any other. Most features get 0.

They are rounded from the weights that were fitted to seven public logs.
"""
DEFAULT_BASKET_WEIGHTS: dict[str, float] = {
    "model personal": 0.35,
    "trend 1/40": 0.3,
    "log baskets all": 0.5,
    "basket ease all": 0.25,
    "log basket ease all": 0.1,
    "cooccurrence all": 0.2,
    "log cooccurrence all": 0.15,
    "squared words all": 0.7,
    "vectors all": 0.7,
}
"""The same for completing a basket."""
LIVE_WEIGHTS: dict[str, float] = {
    "trend 1h": 0.25,
    "trend 24h": 0.1,
    "age in hours": 0.2,
    "live cooccurrence recent": 0.2,
    "live after last": 0.2,
    "log live after last": 0.1,
    "unlearned item": -0.5,
}
"""What a live blend adds to its weights until a replay has fitted its own.

They are rounded from four logs'.
"""
STRANGER_WEIGHTS: dict[str, float] = {"popularity": 0.5, "trend 1/40": 0.3}
"""What it adds for a visitor with no history, for whom no network says what is popular."""
UNLEARNED_SHORTFALL = 3.0
"""A model's score for an item that it has not learned is this far below its ten best: that of a fair item."""
DEFAULT_MODEL_WEIGHT = 0.45
"""The default weight of any other model. It is that of context-ncf, to whose spread its scores are scaled."""
MODEL_SPREAD = 5.0
"""How far a network's ten best logits usually lie above its median one."""
NEW_ITEM_TEXT_WEIGHT = 1.5
"""The extra weight of text for an item with no events. It is fixed, as such items are seldom targets."""
REPEAT_COUNT_WEIGHT = 1.0
"""The default weight of a repeat's log count: an item taken twice as often is twice as likely again."""

HISTORY_HALF_LIVES = {"all": float("inf"), "recent": 6.0, "last": 0.7}
"""The half-life, in instants, of each weighting of a timed history: taste, the visit, and the last click."""
SLOW_HALF_LIFE = 24.0
"""One more for counting repeats, which is about half a year of weekly shopping."""
HISTORY_LENGTHS = (1, 4, 16, 128)
"""The lengths of history that have weights of their own. The best weights change most between 1 and 16."""
TREND_SPEEDS = (1000, 200, 40, 8)
"""The half-lives of trend are the log's span divided by these, so that they suit both news and films."""
TREND_HOURS = (1, 6, 24)
"""More half-lives, in hours. News moves at this pace however long the log is."""
TREND_FLOOR = 0.05
"""A decayed count below this is as good as none. It keeps the log of a dead item's trend finite."""
AFFINITY_FLOOR = 0.001
"""The same for an affinity."""
BEST_COUNT = 10
"""How many best values an affinity is averaged over for its scale, so that all histories compare."""

MOST_NEIGHBOURS, FEWEST_NEIGHBOURS, TABLE_ENTRIES = 100, 30, 6_000_000
"""How many neighbours an item keeps, and the size to which a table is held. More than 100 gain nothing."""
POPULARITY_SHRINK = 3.0
"""A table's divisor adds it to an item's number of users, so that one shared user is no strong link."""
LIKE_SHARE_SHRINK = 10.0
"""An item's share of likes is that of its users and of this many average ones."""
TRANSITION_WINDOW, TRANSITION_DECAY = 10, 0.7
"""How many events apart two may be to count as a transition, and the factor for each event between them."""
MOST_EASE_ITEMS = 8000
"""Up to this size of catalogue, EASE is a member by default. It needs a dense items x items matrix."""
MOST_GRAPH_FILTER_PAIRS = 5_000_000
"""Up to this size of log, graph-filter is a member by default. Each of its lists reads the whole log."""
SIMILARITY_SHARES = {
    "network": 0.1,
    "basket cooccurrence": 0.4,
    "cooccurrence": 0.4,
    "words": 0.1,
    "squared words": 0.75,
    "vectors": 0.1,
}
"""What each measure counts for in `similar`. Co-occurrence predicts the rest of a held-out basket best.

A squared cosine is small unless two titles are nearly the same, as those of a film and its sequel are.
"""

LINKED_PER_PLACE = 12
"""For each place of its depth, a search takes this many of the items that a history links to most."""
FRESH_EVENTS, FRESH_ITEMS = 2000, 500
"""A live search adds the items of this many latest events, and this many latest new items."""

MODEL_VOTES, RANK_OFFSET = 4.0, 10.0
"""In reciprocal rank fusion, a list gives 1 / (RANK_OFFSET + rank), and a model's counts as several lists."""
PRIOR_STD = {
    "every request": 0.45,
    "idle": 0.075,
    "cold user": 0.45,
    "known": 0.15,
    "cold": 0.3,
    "no history": 0.45,
    "fresh counts": 0.45,
}
"""For each weight set, the prior's width, in logits for each standard deviation of a feature.

Wider priors overfit logs with a few hundred validation users, and narrower ones hold large logs back.
"""
SEEN_PRIOR_STD, REPEAT_PRIOR_STD = 0.3, 1.0
"""The same for the weights that only a seen item gets. Logs differ far more in how their users repeat."""
AMPLE_USERS, LEAST_PRIOR_SHARE = 1000, 0.3
"""With fewer known validation users than this, the prior narrows, down to this share of its width."""
CAUTION = 0.75
"""What is added to the fitted weight of an item's share of likes, in a log of ratings.

The fit takes an item that the user would hate for an ordinary miss. This lists a fifth fewer of those, and
loses at most a twentieth of NDCG.
"""
TAIL_SHARE = 0.25
"""What an item that is no candidate counts for in the fit, beside a candidate."""
MOST_TAIL_TARGETS = 0.5
"""The most that the targets outside the candidates count for in all, as a share of the targets inside.

From 0.25 to 1 does as well on eight logs. With no limit, the sparsest log loses two fifths of its NDCG.
"""
UPDATE_PRIOR_SHARE = 0.1
"""The share of the prior's width in an update, where the old weights count as a few hundred requests."""
REPLAY_PRIOR_SHARE = 0.5
"""The share of the prior's width in a replay.

Anything from 0.4 to 1 does as well, and less holds news back.
"""
FRESH_DAYS = (1, 3)
"""Between these numbers of days after a log's end, its counts go from fresh to stale."""
TARGET_PRIOR_SHARE = 0.25
"""The share of the prior's width that is left when weights fitted to all events go on to the likes alone."""
