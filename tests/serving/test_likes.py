import pandas as pd

import neuralcf


def test_a_history_may_carry_ratings(serve):
    log = pd.DataFrame({"user": [*"uuuvvv"], "item": [*"abcadb"], "rating": [5, 1, 4, 4, 5, 2]})
    client = serve(neuralcf.train(log, "itemknn", validation=False))
    history = ["a", {"item": "c", "rating": 1}]
    assert client.items(history=history, seen="only") == ["a"]
    assert "c" not in client.items(history=history, seen="include")
    assert [one["item"] for one in client.ask("/explain", history=history, item="d")["reasons"]] == ["a"]
    assert "scale" in str(client.ask("/recommend", 422, history=[{"item": "c", "rating": 9}]))
