import neuralcf


def test_the_default_model_finds_the_planted_tastes():
    result = neuralcf.demo(threads=1)
    scores = result.evaluation
    assert scores.metrics["ndcg@10"] > 1.5 * scores.baselines["popular"]["ndcg@10"]
    assert scores.metrics["coverage@10"] > scores.baselines["popular"]["coverage@10"]
    assert len(result.history) == len(result.recommendations) == 5
    assert not set(result.history) & set(result.recommendations["title"])
