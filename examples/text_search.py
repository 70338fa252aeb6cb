"""Finds the photos of a collection that a few words describe best.

SigLIP and CLIP have two towers, one for pictures and one for texts, whose embeddings can be
compared. The command line indexes the photos with the first, and this embeds queries with the
second.

    layertap extract google/siglip-base-patch16-224 photos -t embedding=@embedding:l2 -o index
    python examples/text_search.py google/siglip-base-patch16-224 index "a cat" "a cup of coffee"
"""

import argparse

import layertap
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the photos that fit each query best.")
    parser.add_argument("model", help="the SigLIP or CLIP model that made the index")
    parser.add_argument("index", help="the folder that `layertap extract` wrote")
    parser.add_argument("queries", nargs="+", help="descriptions of photos")
    parser.add_argument("--top", type=int, default=3, help="how many photos to list for each")
    arguments = parser.parse_args()

    index = layertap.open(arguments.index)
    text_tower = layertap.Extractor(arguments.model, "embedding=@embedding:l2", tower="text")
    # The `l2` pool gave the rows unit length, so their products are cosines. Those between a text
    # and a photo are small even for a good match, so it is their order that counts.
    similarities = text_tower(arguments.queries)["embedding"] @ index["embedding"].T
    for query, cosines in zip(arguments.queries, similarities, strict=True):
        for row in np.argsort(-cosines)[: arguments.top]:
            print(f"{query}\t{cosines[row]:.3f}\t{index.paths[row]}")


if __name__ == "__main__":
    main()
