"""SVD++: a user is an embedding of their own, plus the sum of their items' embeddings."""

from neuralcf.models.factorization.item_sums import ItemSumNetwork, ItemSumScorer, ItemSumSettings


class SVDPPScorer(ItemSumScorer[ItemSumSettings]):
    """A user's own vector, plus the sum of their items.

    For ratings, the rated item stays in the sum. In learning to rank it is the answer, so it is left out.

    Koren, "Factorization Meets the Neighborhood: a Multifaceted Collaborative Filtering Model", KDD 2008.
    """

    name = "svdpp"
    Settings = ItemSumSettings

    def build_network(self, users: int, items: int) -> ItemSumNetwork:
        return ItemSumNetwork(users, items, self.settings.factors, self.settings.history_power)
