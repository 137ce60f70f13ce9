"""From a query to scores by several signals: each gives named features, and a ranker weighs them."""
