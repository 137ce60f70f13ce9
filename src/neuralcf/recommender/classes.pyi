# Written by tests/promises.py from each model's Settings. Do not edit it.
from typing import Any, Literal

from neuralcf.recommender.recommender import Recommender

class Blend(Recommender[Any]):
    """A network and cheap signals, joined by weights that validation chooses.

    The network is context-ncf if the log has times, context or features, and otherwise neumf. It takes every
    setting but `members`. The other members are whichever suit the log of: popularity, trend, an item's age,
    co-occurrence, what comes next, EASE or graph-filter, iALS, text, repeats and baskets. docs/blend.md has
    the method.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        members: What is blended, from context-ncf, neumf, sasrec, popular, trend, age, cooccurrence,
            next, ease, graph-filter, ials, text, repeats, baskets. The network is always a member. auto
            stands for those that suit the log, as in auto,sasrec.
        form: paper is alpha GMF + (1 - alpha) MLP on shared embeddings, with only the weekday and the
            hour.
        weekday: Use the day of the week. By default, if the log has it and it does not hurt on
            validation rows.
        hour: Use the hour of the day. By default, if the log has it and it does not hurt on validation
            rows.
        context: Use the context columns. By default, if the log has it and it does not hurt on
            validation rows.
        user_features: Use the users' features. By default, if the log has it and it does not hurt on
            validation rows.
        item_features: Use the items' features. By default, if the log has it and it does not hurt on
            validation rows.
        history: Use the user's recent history. By default, if the log has it and it does not hurt on
            validation rows.
        trend: Use each item's trend. By default, if the log has it and it does not hurt on validation
            rows.
        repeats: Use how often and how lately the user took the item. By default, if the log has it and
            it does not hurt on validation rows.
        history_length: How many of a user's latest events are read.
        half_lives: The three speeds of the trend, in days, such as 2,14,90.
        hidden: The width of the tower's hidden layer.
        history_dropout: The chance of hiding an event of the history.
        user_dropout: The chance of hiding who the user is, leaving their history.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        factors: The width of the embeddings.
        layers: The paper form's MLP, its input of 2 factors + 2 first, such as 34-34-17.
        activation: The hidden layers' activation.
        dropout: The chance of dropping a hidden unit.
        shortlist: For a list, score only so many items: the best by a quick estimate. 0 means all.
        embeddings: Whether the two branches have their own embeddings (the default) or the same.
        fusion: additive is the one-layer form h.act(p*q + W[p;q] + b), on shared embeddings.
        pretrain: Train a GMF and an MLP first, join them, and fine-tune with plain SGD.
        alpha: The product's share in the paper form.
        finetune_learning_rate: SGD's learning rate after pre-training. The layers' is 0.02 at most.

    Example:
        >>> model = neuralcf.Blend().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        members: str | tuple[str, ...] | None = None,
        form: Literal["full", "paper"] | None = None,
        weekday: bool | None = None,
        hour: bool | None = None,
        context: bool | None = None,
        user_features: bool | None = None,
        item_features: bool | None = None,
        history: bool | None = None,
        trend: bool | None = None,
        repeats: bool | None = None,
        history_length: int | None = None,
        half_lives: str | tuple[float, float, float] | None = None,
        hidden: int | None = None,
        history_dropout: float | None = None,
        user_dropout: float | None = None,
        task: Literal["ranking", "ratings"] | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        stop_on: str | None = None,
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] | None = None,
        weight_decay: float | None = None,
        l2: float | None = None,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] | None = None,
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float | None = None,
        temperature: float | None = None,
        rho: float | None = None,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float | None = None,
        warmup: int | None = None,
        positives: Literal["rows", "users"] | None = None,
        init: Literal["ones", "glorot", "normal"] | None = None,
        init_scale: float | None = None,
        factors: int | None = None,
        layers: str | tuple[int, ...] | None = None,
        activation: Literal["relu", "tanh", "sigmoid"] | None = None,
        dropout: float | None = None,
        shortlist: int | None = None,
        embeddings: Literal["separate", "shared"] | None = None,
        fusion: Literal["output", "additive"] | None = None,
        pretrain: bool | None = None,
        alpha: float | None = None,
        finetune_learning_rate: float | None = None,
    ) -> None: ...

class NeuMF(Recommender[Any]):
    """GMF and an MLP, joined in one output layer.

    s = h . [p_u * q_i ; z_L] + b, where z_L is the MLP's last hidden layer, and each branch has embeddings of
    its own unless they are shared.

    He et al., "Neural Collaborative Filtering", WWW 2017.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        factors: The width of the embeddings that are multiplied.
        layers: The tower's widths, its input first: 64-32-16-8 has embeddings of 32 and three hidden
            layers.
        activation: The hidden layers' activation.
        dropout: The chance of dropping a hidden unit.
        shortlist: For a list, score only so many items: the best by a quick estimate. 0 means all.
        embeddings: Whether the two branches have their own embeddings (the default) or the same.
        fusion: additive is the one-layer form h.act(p*q + W[p;q] + b), on shared embeddings.
        pretrain: Train a GMF and an MLP first, join them, and fine-tune with plain SGD.
        alpha: The GMF's share when the two are joined.
        finetune_learning_rate: SGD's learning rate after pre-training. The layers' is 0.02 at most.

    Example:
        >>> model = neuralcf.NeuMF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "log",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        init: Literal["ones", "glorot", "normal"] = "ones",
        init_scale: float = 0.01,
        factors: int | None = None,
        layers: str | tuple[int, ...] | None = None,
        activation: Literal["relu", "tanh", "sigmoid"] = "relu",
        dropout: float = 0.0,
        shortlist: int | None = None,
        embeddings: Literal["separate", "shared"] | None = None,
        fusion: Literal["output", "additive"] = "output",
        pretrain: bool = False,
        alpha: float = 0.5,
        finetune_learning_rate: float | None = None,
    ) -> None: ...

class ContextNCF(Recommender[Any]):
    """NCF with time, context, features, recent history and trend.

    A tower encodes the user, their recent history and the context. Its dot product with an item's embedding
    is added to terms for the item's trend and for repeats. docs/context.md has its formula, and that of the
    published form that `form=paper` selects.

    It extends He et al., "Neural Collaborative Filtering", WWW 2017.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        form: paper is alpha GMF + (1 - alpha) MLP on shared embeddings, with only the weekday and the
            hour.
        factors: The width of the embeddings.
        weekday: Use the day of the week. By default, if the log has it and it does not hurt on
            validation rows.
        hour: Use the hour of the day. By default, if the log has it and it does not hurt on validation
            rows.
        context: Use the context columns. By default, if the log has it and it does not hurt on
            validation rows.
        user_features: Use the users' features. By default, if the log has it and it does not hurt on
            validation rows.
        item_features: Use the items' features. By default, if the log has it and it does not hurt on
            validation rows.
        history: Use the user's recent history. By default, if the log has it and it does not hurt on
            validation rows.
        trend: Use each item's trend. By default, if the log has it and it does not hurt on validation
            rows.
        repeats: Use how often and how lately the user took the item. By default, if the log has it and
            it does not hurt on validation rows.
        history_length: How many of a user's latest events are read.
        half_lives: The three speeds of the trend, in days, such as 2,14,90.
        hidden: The width of the tower's hidden layer.
        dropout: The chance of dropping a hidden unit.
        history_dropout: The chance of hiding an event of the history.
        user_dropout: The chance of hiding who the user is, leaving their history.
        layers: The paper form's MLP, its input of 2 factors + 2 first, such as 34-34-17.
        alpha: The product's share in the paper form.

    Example:
        >>> model = neuralcf.ContextNCF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        form: Literal["full", "paper"] = "full",
        factors: int | None = None,
        weekday: bool | None = None,
        hour: bool | None = None,
        context: bool | None = None,
        user_features: bool | None = None,
        item_features: bool | None = None,
        history: bool | None = None,
        trend: bool | None = None,
        repeats: bool | None = None,
        history_length: int = 50,
        half_lives: str | tuple[float, float, float] | None = None,
        hidden: int = 128,
        dropout: float | None = None,
        history_dropout: float | None = None,
        user_dropout: float | None = None,
        layers: str | tuple[int, ...] | None = None,
        alpha: float = 0.5,
    ) -> None: ...

class SASRec(Recommender[Any]):
    """Self-attention over a user's latest items, to predict the next.

    The score is the logit of a softmax over the catalogue, which is trained at every position of a sequence.

    Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: The cross-entropy of the next item, at every position.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: The items drawn for each step's softmax. A catalogue that is no larger is taken
            whole.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        depth: The number of self-attention blocks.
        heads: The attention heads of a block. It must divide factors.
        history_length: How many of a user's latest events are read.
        dropout: The chance of dropping a unit.
        mask_seen: Leave a user's earlier items out of the softmax. By default, if the log has hardly
            any repeats.
        recency_bias: Attention starts out favouring recent events. The paper's does not.

    Example:
        >>> model = neuralcf.SASRec().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["softmax"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = True,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        depth: int = 2,
        heads: int = 2,
        history_length: int | None = None,
        dropout: float | None = None,
        mask_seen: bool | None = None,
        recency_bias: bool = True,
    ) -> None: ...

class GMF(Recommender[Any]):
    """A learned weighting of the user-item product.

    s = h . (p_u * q_i) + b. With h fixed at 1, this would be plain matrix factorisation.

    He et al., "Neural Collaborative Filtering", WWW 2017.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        factors: The width of the embeddings that are multiplied.

    Example:
        >>> model = neuralcf.GMF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "log",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        init: Literal["ones", "glorot", "normal"] = "ones",
        init_scale: float = 0.01,
        factors: int | None = None,
    ) -> None: ...

class MLP(Recommender[Any]):
    """A tower of layers on the concatenated user and item.

    z_0 = [p_u ; q_i], z_l = act(W_l z_(l-1) + b_l), and s = h . z_L + b. `layers=16` is the paper's MLP-0,
    and `layers=16-8` its MLP-1.

    He et al., "Neural Collaborative Filtering", WWW 2017.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        layers: The tower's widths, its input first: 64-32-16-8 has embeddings of 32 and three hidden
            layers.
        activation: The hidden layers' activation.
        dropout: The chance of dropping a hidden unit.
        shortlist: For a list, score only so many items: the best by a quick estimate. 0 means all.

    Example:
        >>> model = neuralcf.MLP().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "log",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        init: Literal["ones", "glorot", "normal"] = "ones",
        init_scale: float = 0.01,
        layers: str | tuple[int, ...] | None = None,
        activation: Literal["relu", "tanh", "sigmoid"] = "relu",
        dropout: float = 0.0,
        shortlist: int | None = None,
    ) -> None: ...

class MF(Recommender[Any]):
    """Matrix factorisation: a plain dot product.

    s = p_u . q_i, with biases if they are asked for. Under the softmax and bsl losses it is a cosine, in
    training and in ranking.

    Koren et al., "Matrix Factorization Techniques for Recommender Systems", IEEE Computer 2009.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        factors: The width of the embeddings that are multiplied.
        biases: Add a bias for each user and each item, and one overall.

    Example:
        >>> model = neuralcf.MF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "log",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        init: Literal["ones", "glorot", "normal"] = "ones",
        init_scale: float = 0.01,
        factors: int | None = None,
        biases: bool = False,
    ) -> None: ...

class NGCF(Recommender[Any]):
    """Embeddings propagated over the graph by learned layers.

    E^l = LeakyReLU((S + I) E^(l-1) W_1 + (S E^(l-1) * E^(l-1)) W_2), with S the symmetrically normalised
    adjacency matrix.

    Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper', 'softmax'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        depth: Propagation layers.
        combine: How a node's layers become one vector. weighted learns the weights of an average.
        message_dropout: The chance of dropping what a layer passes on.
        node_dropout: The chance that a node sends nothing in a layer.
        edge_dropout: The chance of dropping an edge for a step. NGCF's code calls this node dropout.
        init: xavier draws every parameter so; normal draws the embeddings with init_scale; identity
            also starts each layer as a plain sum of its inputs.
        init_scale: The standard deviation of the starting embeddings.
        pretrain: Start from the embeddings of an MF, trained first with the same settings.
        cosine: Train on the cosines of the vectors. Ranking is by their dot product still.
        widths: Each propagation layer's width, such as 64-32-16. Default: all as factors.
        layer_type: The kind of propagation layer.
        equations: NGCF's layer as the paper writes it, or as in the code that produced the paper's
            figures.

    Example:
        >>> model = neuralcf.NGCF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        depth: int | None = None,
        combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = None,
        message_dropout: float = 0.0,
        node_dropout: float = 0.0,
        edge_dropout: float = 0.0,
        init: Literal["identity", "normal", "xavier"] = "identity",
        init_scale: float = 0.1,
        pretrain: bool = False,
        cosine: bool | None = None,
        widths: str | tuple[int, ...] | None = None,
        layer_type: Literal["ngcf", "svdpp", "gcmc", "pinsage"] = "ngcf",
        equations: Literal["paper", "code"] = "paper",
    ) -> None: ...

class LightGCN(Recommender[Any]):
    """Embeddings averaged over the graph, with no layers.

    E^l = S E^(l-1), with S the symmetrically normalised adjacency matrix. A node's final embedding is the
    mean of its layers.

    He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation", SIGIR 2020.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper', 'softmax'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        depth: Propagation layers.
        combine: How a node's layers become one vector. weighted learns the weights of an average.
        message_dropout: The chance of dropping what a layer passes on.
        node_dropout: The chance that a node sends nothing in a layer.
        edge_dropout: The chance of dropping an edge for a step. NGCF's code calls this node dropout.
        init: xavier draws every parameter so; normal draws the embeddings with init_scale; identity
            also starts each layer as a plain sum of its inputs.
        init_scale: The standard deviation of the starting embeddings.
        pretrain: Start from the embeddings of an MF, trained first with the same settings.
        cosine: Train on the cosines of the vectors. Ranking is by their dot product still.

    Example:
        >>> model = neuralcf.LightGCN().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        depth: int | None = None,
        combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = None,
        message_dropout: float = 0.0,
        node_dropout: float = 0.0,
        edge_dropout: float = 0.0,
        init: Literal["identity", "normal", "xavier"] = "identity",
        init_scale: float = 0.1,
        pretrain: bool = False,
        cosine: bool | None = None,
    ) -> None: ...

class GCMC(Recommender[Any]):
    """A graph auto-encoder, with a bilinear decoder for ratings.

    For ranking, it is one graph convolution and a dot product, as in NGCF's comparison. For ratings, it has
    an edge type for each rating level, predicts each level's probability, and gives their mean.

    van den Berg et al., "Graph Convolutional Matrix Completion", 2017.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        depth: Propagation layers.
        combine: How a node's layers become one vector. weighted learns the weights of an average.
        message_dropout: The chance of dropping what a layer passes on: 0.7 for ratings, else 0.
        node_dropout: The chance that a node sends nothing in a layer: 0.7 for ratings, else 0.
        edge_dropout: The chance of dropping an edge for a step. NGCF's code calls this node dropout.
        init: xavier draws every parameter so; normal draws the embeddings with init_scale; identity
            also starts each layer as a plain sum of its inputs.
        init_scale: The standard deviation of the starting embeddings.
        pretrain: Start from the embeddings of an MF, trained first with the same settings.
        cosine: Train on the cosines of the vectors. Ranking is by their dot product still.
        hidden: For ratings, the width of the convolution.
        accumulate: For ratings: the levels split that width, or each adds to what the lower ones send.

    Example:
        >>> model = neuralcf.GCMC().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        depth: int | None = None,
        combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = None,
        message_dropout: float | None = None,
        node_dropout: float | None = None,
        edge_dropout: float = 0.0,
        init: Literal["identity", "normal", "xavier"] = "identity",
        init_scale: float = 0.1,
        pretrain: bool = False,
        cosine: bool | None = None,
        hidden: int = 200,
        accumulate: Literal["concat", "sum"] = "concat",
    ) -> None: ...

class PinSage(Recommender[Any]):
    """Layers over the neighbours that random walks find.

    A layer joins a node's embedding with a mean of its neighbours', weighted by importance pooling.

    Ying et al., "Graph Convolutional Neural Networks for Web-Scale Recommender Systems", KDD 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        depth: Propagation layers.
        combine: How a node's layers become one vector. weighted learns the weights of an average.
        message_dropout: The chance of dropping what a layer passes on.
        node_dropout: The chance that a node sends nothing in a layer.
        edge_dropout: The chance of dropping an edge for a step. NGCF's code calls this node dropout.
        init: xavier draws every parameter so; normal draws the embeddings with init_scale; identity
            also starts each layer as a plain sum of its inputs.
        init_scale: The standard deviation of the starting embeddings.
        pretrain: Start from the embeddings of an MF, trained first with the same settings.
        cosine: Train on the cosines of the vectors. Ranking is by their dot product still.
        neighbours: Neighbours per node, chosen by random-walk visit counts. 0 means its own edges,
            equally weighted.
        walks: The walks of three steps that start at each node.

    Example:
        >>> model = neuralcf.PinSage().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        depth: int | None = None,
        combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = None,
        message_dropout: float = 0.0,
        node_dropout: float = 0.0,
        edge_dropout: float = 0.0,
        init: Literal["identity", "normal", "xavier"] = "identity",
        init_scale: float = 0.1,
        pretrain: bool = False,
        cosine: bool | None = None,
        neighbours: int = 20,
        walks: int = 64,
    ) -> None: ...

class SpectralCF(Recommender[Any]):
    """Convolution in the graph's spectrum.

    E^l = sigmoid((U U' + U Lambda U') E^(l-1) W), for the eigenvectors U and eigenvalues Lambda of the
    Laplacian.

    Zheng et al., "Spectral Collaborative Filtering", RecSys 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        depth: Propagation layers.
        combine: How a node's layers become one vector. weighted learns the weights of an average.
        message_dropout: The chance of dropping what a layer passes on.
        node_dropout: The chance that a node sends nothing in a layer.
        edge_dropout: The chance of dropping an edge for a step. NGCF's code calls this node dropout.
        init: xavier draws every parameter so; normal draws the embeddings with init_scale; identity
            also starts each layer as a plain sum of its inputs.
        init_scale: The standard deviation of the starting embeddings.
        pretrain: Start from the embeddings of an MF, trained first with the same settings.
        cosine: Train on the cosines of the vectors. Ranking is by their dot product still.

    Example:
        >>> model = neuralcf.SpectralCF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        depth: int | None = None,
        combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = None,
        message_dropout: float = 0.0,
        node_dropout: float = 0.0,
        edge_dropout: float = 0.0,
        init: Literal["identity", "normal", "xavier"] = "identity",
        init_scale: float = 0.1,
        pretrain: bool = False,
        cosine: bool | None = None,
    ) -> None: ...

class HOPRec(Recommender[Any]):
    """Factorisation that also learns from random walks.

    The k-th item of a walk from a user is a positive of weight 1/k.

    Yang et al., "HOP-Rec: High-Order Proximity for Implicit Recommendation", RecSys 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: For other losses, use mf.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        factors: The width of the embeddings that are multiplied.
        hops: The items met on each walk.
        margin: A positive of order k that leads by this over k is left alone.

    Example:
        >>> model = neuralcf.HOPRec().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["bpr"] = "bpr",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        init: Literal["ones", "glorot", "normal"] = "ones",
        init_scale: float = 0.01,
        factors: int | None = None,
        hops: int = 2,
        margin: float = 8.0,
    ) -> None: ...

class ConvNCF(Recommender[Any]):
    """Convolutions over the user-item outer product.

    2 x 2 convolutions of stride 2 shrink the interaction map to one score.

    He et al., "Outer Product-based Neural Collaborative Filtering", IJCAI 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings: a power of two.
        pretrain: Start from the embeddings of a default bpr.
        init: product starts the network as the dot product, which it then learns to correct.
        shortlist: For a list, score so many items: the best by the dot product. 0 means all of them.
        channels: Feature maps in each convolution.

    Example:
        >>> model = neuralcf.ConvNCF().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "bpr",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 32,
        pretrain: bool = True,
        init: Literal["product", "normal"] = "product",
        shortlist: int = 100,
        channels: int = 8,
    ) -> None: ...

class CMN(Recommender[Any]):
    """Attention over the other users of an item.

    The product of a user's and an item's embedding is joined with what several hops of attention read from
    the item's other users.

    Ebesu et al., "Collaborative Memory Network for Recommendation Systems", SIGIR 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        pretrain: Start from the embeddings of a default bpr.
        init: product starts the network as the dot product, which it then learns to correct.
        shortlist: For a list, score so many items: the best by the dot product. 0 means all of them.
        hops: How many times the neighbours are attended to.
        neighbours: The most users of an item that are read.

    Example:
        >>> model = neuralcf.CMN().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "bpr",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        pretrain: bool = True,
        init: Literal["product", "normal"] = "product",
        shortlist: int = 100,
        hops: int = 2,
        neighbours: int = 10,
    ) -> None: ...

class LRML(Recommender[Any]):
    """Metric learning, with a learned step from user to item.

    s = -|p_u + r - q_i|^2, where attention over a small memory gives the relation r.

    Tay et al., "Latent Relational Metric Learning via Memory-based Attention for Collaborative Ranking",
    WWW 2018.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: max(0, margin - the positive's lead).
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        memories: The rows of the memory.
        margin: How much nearer a positive must be.
        equations: code trains on plain distances, and gives a negative the r of the row's positive.
        shortlist: For a list, score only so many items: the best by a quick estimate. 0 means all.

    Example:
        >>> model = neuralcf.LRML().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["hinge"] = "hinge",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        memories: int = 10,
        margin: float = 0.75,
        equations: Literal["paper", "code"] = "paper",
        shortlist: int | None = None,
    ) -> None: ...

class FISM(Recommender[Any]):
    """A user as the sum of their items.

    The item-to-item weights are a product of two narrow tables, and nothing is learned for each user.

    Kabbur et al., "FISM: Factored Item Similarity Models for Top-N Recommender Systems", KDD 2013.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        history_power: The sum of n items is divided by this power of n.

    Example:
        >>> model = neuralcf.FISM().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        history_power: float = 0.5,
    ) -> None: ...

class SVDPP(Recommender[Any]):
    """A user's own vector, plus the sum of their items.

    For ratings, the rated item stays in the sum. In learning to rank it is the answer, so it is left out.

    Koren, "Factorization Meets the Neighborhood: a Multifaceted Collaborative Filtering Model", KDD 2008.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        task: Order items, or predict the ratings that they would get.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: log and probit are the log loss with those links.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        factors: The width of the embeddings.
        history_power: The sum of n items is divided by this power of n.

    Example:
        >>> model = neuralcf.SVDPP().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking", "ratings"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["log", "probit", "squared", "bpr", "softmax", "bsl"] = "softmax",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        factors: int = 64,
        history_power: float = 0.5,
    ) -> None: ...

class BPR(Recommender[Any]):
    """Matrix factorisation under the pairwise loss.

    s = p_u . q_i, trained so that a positive outscores a sampled negative.

    Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        task: This model orders items, and predicts no ratings.
        epochs: Passes over the data, at most.
        patience: Stop after this many epochs without a better validation score.
        stop_on: The validation metric that early stopping watches.
        batch_size: Labelled pairs per step for a pointwise loss; positives per step otherwise.
        optimizer: row-adam moves only a step's rows and keeps one number for each: for very large
            tables.
        learning_rate: The step size.
        layer_learning_rate: The step size for all but the embedding tables. A learning_rate given alone
            sets both.
        schedule: linear lowers the rates to 0 over `epochs`.
        weight_decay: Each step shrinks the embedding tables by this times the rate.
        l2: Penalty on the squared embeddings of each batch.
        loss: For other losses, use mf.
        output_activation: What the score passes through before the loss. Only the squared loss can take
            either.
        negative_weight: The weight of a negative in a pointwise loss.
        temperature: The softmax and bsl losses divide scores by this.
        rho: The weight of the negatives' side in the bsl loss.
        logq: Take the log of an item's chance of being drawn from its logit, in training.
        sampler: Where negatives come from: items the user lacks, any other item, popular ones, or other
            rows' positives. hard, mixgcf and dens choose among items that the user lacks.
        negatives: Negatives per positive.
        shared_negatives: Many rows share one pool of negatives, which makes hundreds cheap. For softmax
            and bsl.
        candidates: hard, mixgcf and dens choose each negative among so many.
        disentangle: The weight of the disentangling loss of dens.
        warmup: The epochs over which dens turns from relevant factors to the rest. At most twice epochs
            is used.
        positives: An epoch visits each pair once, or draws users evenly and then one item of each.
        init: glorot is the authors' code; ones also starts h at 1, as plain MF; normal draws every
            parameter as the embeddings are drawn, as the paper's text has it.
        init_scale: The standard deviation of the starting embeddings.
        factors: The width of the embeddings that are multiplied.

    Example:
        >>> model = neuralcf.BPR().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        task: Literal["ranking"] = "ranking",
        epochs: int | None = None,
        patience: int = 5,
        stop_on: str = "ndcg@10",
        batch_size: int | None = None,
        optimizer: Literal["adam", "row-adam", "sgd"] | None = None,
        learning_rate: float | None = None,
        layer_learning_rate: float | None = None,
        schedule: Literal["linear", "constant"] = "linear",
        weight_decay: float | None = None,
        l2: float = 0.0,
        loss: Literal["bpr"] = "bpr",
        output_activation: Literal["sigmoid", "identity"] | None = None,
        negative_weight: float = 1.0,
        temperature: float | None = None,
        rho: float = 1.0,
        logq: bool | None = None,
        sampler: Literal["unconsumed", "random", "popular", "in-batch", "hard", "mixgcf", "dens"]
        | None = None,
        negatives: int | None = None,
        shared_negatives: bool | None = None,
        candidates: int | None = None,
        disentangle: float = 0.3,
        warmup: int = 100,
        positives: Literal["rows", "users"] = "rows",
        init: Literal["ones", "glorot", "normal"] = "ones",
        init_scale: float = 0.01,
        factors: int | None = None,
    ) -> None: ...

class IALS(Recommender[Any]):
    """Factorisation of all pairs by alternating least squares.

    Each row is improved by a few conjugate-gradient steps, and its penalty is scaled by its frequency.

    Hu et al., "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008. Rendle et al., "Revisiting
    the Performance of iALS on Item Recommendation Benchmarks", RecSys 2022.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        factors: The width of the embeddings.
        epochs: Sweeps over the users and the items.
        negative_weight: The weight of a pair that is not in the log.
        l2: The ridge penalty, for each unit of a row's weight.
        steps: Conjugate-gradient steps for each row in a sweep.

    Example:
        >>> model = neuralcf.IALS().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        factors: int = 128,
        epochs: int = 10,
        negative_weight: float | None = None,
        l2: float | None = None,
        steps: int = 3,
    ) -> None: ...

class EALS(Recommender[Any]):
    """Factorisation of all pairs, with popular items as stronger negatives.

    It is solved by coordinate descent, one number at a time, so no matrix is inverted.

    He et al., "Fast Matrix Factorization for Online Recommendation with Implicit Feedback", SIGIR 2016.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        factors: The width of the embeddings.
        epochs: Sweeps over the users and the items.
        negative_weight: The mean weight of a pair that is not in the log: the paper's c0 over the
            number of items.
        l2: The ridge penalty.
        popularity_power: That weight grows as this power of popularity.

    Example:
        >>> model = neuralcf.EALS().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        factors: int = 64,
        epochs: int = 15,
        negative_weight: float | None = None,
        l2: float | None = None,
        popularity_power: float = 0.25,
    ) -> None: ...

class EASE(Recommender[Any]):
    """Each item as a ridge regression on the others.

    With X the users x items matrix and P = (X'X + l2 I)^-1, the weights are B_ij = -P_ij / P_jj, with a zero
    diagonal. A user's scores are x B. Memory grows as the square of the catalogue.

    Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        l2: The ridge penalty. By default it is chosen on validation rows.

    Example:
        >>> model = neuralcf.EASE().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(self, *, preset: str | None = None, l2: float | None = None) -> None: ...

class GraphFilter(Recommender[Any]):
    """A history smoothed over the graph: ChebyCF, GF-CF.

    With R the degree-normalised users x items matrix, the item graph is F = R'R. A history is passed through
    a polynomial of F, plus an ideal low-pass filter: the projection onto F's leading eigenvectors.

    Shen et al., "How Powerful is Graph Convolution for Recommendation?", CIKM 2021 (GF-CF). Kim et al.,
    "Graph Spectral Filtering with Chebyshev Interpolation for Recommendation", SIGIR 2025 (ChebyCF).

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        form: A fitted polynomial of the graph, or one step.
        factors: The singular vectors of the ideal low-pass filter.
        ideal_weight: That filter's weight.
        order: The degree of the polynomial.
        flatness: Higher passes more of the middle frequencies.
        degree_power: Higher favours popular items.
        equations: The paper's exact interpolation, or that of the code that produced its figures.

    Example:
        >>> model = neuralcf.GraphFilter().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        form: Literal["chebycf", "gf-cf"] = "chebycf",
        factors: int | None = None,
        ideal_weight: float | None = None,
        order: int = 8,
        flatness: float = 1.5,
        degree_power: float = 0.4,
        equations: Literal["paper", "code"] = "code",
    ) -> None: ...

class ItemKNN(Recommender[Any]):
    """Each item's nearest items by cosine.

    An item's score is the sum of its similarities to those of its neighbours that the user has.

    Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", ACM TOIS 2004.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        neighbours: How many similar items each keeps.
        shrink: Added to the cosine's divisor, to distrust rare items.
        weighting: bm25 counts busy users and popular items for less.

    Example:
        >>> model = neuralcf.ItemKNN().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        neighbours: int | None = None,
        shrink: float | None = None,
        weighting: Literal["bm25", "none"] = "bm25",
    ) -> None: ...

class ItemRank(Recommender[Any]):
    """Label propagation among items that share users.

    The scores are the fixed point of s = d C s + (1 - d) x, where C is the column-normalised co-occurrence
    matrix and x is the user's history, scaled to sum to 1.

    Gori and Pucci, "ItemRank: A Random-Walk Based Scoring Algorithm for Recommender Engines", IJCAI 2007.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: A fixed recipe to start from: 'paper'.
        damping: The share passed on at each step: 0.85, or less if validation rows favour that.
        neighbours: An item passes its score to so many others, the closest by cosine. 0 means to all.
        tolerance: Stop once less than this share is still moving.

    Example:
        >>> model = neuralcf.ItemRank().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        damping: float | None = None,
        neighbours: int = 30,
        tolerance: float = 0.001,
    ) -> None: ...

class Popular(Recommender[Any]):
    """The items that most users have.

    An item's score is its number of users: the ItemPop baseline of He et al., "Neural Collaborative
    Filtering", WWW 2017.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.

    Example:
        >>> model = neuralcf.Popular().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(self, *, preset: str | None = None) -> None: ...

class Trending(Recommender[Any]):
    """The items that most users took lately.

    An item's score is its number of users, each decayed exponentially by the time since they last took it.
    Items with nothing recent are in order of popularity.

    A setting that is left at None is derived from the data by `fit`.

    Args:
        preset: This model has none.
        half_life: In days. By default it is chosen on validation rows.

    Example:
        >>> model = neuralcf.Trending().fit("purchases.csv")
        >>> model.recommend("12347", k=5)
    """

    def __init__(self, *, preset: str | None = None, half_life: float | None = None) -> None: ...
