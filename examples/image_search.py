"""Finds the photos of a collection that look most like a query.

The command line indexes the collection, since its jobs resume and pick up new photos. One saved
extractor serves the index and the queries, so both get the same features.

    layertap export facebook/dinov2-small -t embedding=@embedding:l2 -o search.ltap
    layertap extract search.ltap photos -o index
    python examples/image_search.py search.ltap index query.jpg
"""

import argparse

import layertap
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the photos most like each query.")
    parser.add_argument("extractor", help="the .ltap file that made the index")
    parser.add_argument("index", help="the folder that `layertap extract` wrote")
    parser.add_argument("queries", nargs="+", help="image files")
    parser.add_argument("--top", type=int, default=3, help="how many photos to list for each")
    arguments = parser.parse_args()

    index = layertap.open(arguments.index)
    queries = layertap.Extractor(arguments.extractor)(arguments.queries)["embedding"]
    # The `l2` pool gave the rows unit length, so their products are cosines.
    similarities = queries @ index["embedding"].T
    for query, cosines in zip(arguments.queries, similarities, strict=True):
        for row in np.argsort(-cosines)[: arguments.top]:
            print(f"{query}\t{cosines[row]:.3f}\t{index.paths[row]}")


if __name__ == "__main__":
    main()
