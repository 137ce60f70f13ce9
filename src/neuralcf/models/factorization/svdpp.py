"""SVD++ (Koren, KDD 2008): a user is a vector of their own, plus the sum of their items."""

from neuralcf.models.factorization.item_sums import ItemSumModel, ItemSumNetwork, ItemSumSettings


class SVDPP(ItemSumModel[ItemSumSettings]):
    """For ratings the rated item stays in the sum. In learning to rank it is the answer, so is left out."""

    name = "svdpp"
    Settings = ItemSumSettings

    def _build(self, users: int, items: int) -> ItemSumNetwork:
        return ItemSumNetwork(users, items, self.settings.factors, self.settings.history_power)
