"""Add a column of sentence embeddings of the titles to an item table, for `--item-features`.

Needs `pip install sentence-transformers`, which downloads the model on first use:

    python benchmarks/minilm_vectors.py amazon-beauty/items.csv.gz beauty-items.parquet
"""

import argparse

import pandas as pd
from sentence_transformers import SentenceTransformer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("items", help="a CSV file with a column named title")
    parser.add_argument("output", help="the Parquet file to write")
    arguments = parser.parse_args()

    items = pd.read_csv(arguments.items, dtype=str, keep_default_na=False)
    vectors = SentenceTransformer(MODEL).encode(items["title"].tolist(), batch_size=64)
    items["vector"] = [
        vector if title else None for title, vector in zip(items["title"], vectors, strict=True)
    ]
    items.to_parquet(arguments.output, index=False)
    print(f"Wrote {items['vector'].count():,} vectors of {vectors.shape[1]} numbers to {arguments.output}.")


if __name__ == "__main__":
    main()
