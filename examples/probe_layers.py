"""Asks in which layers of a language model a linear probe can read who did what to whom.

Each sentence comes from a template, and has an animal and a person. Its label says whether the
animal acts. Neither the words nor their order alone tell that, since half of the sentences are
passive. A probe learns from the last token's state in one block, and is tested on sentences whose
nouns and verbs it has not seen.

This prints each block with its probe's accuracy, and with that of a control that learned shuffled
labels. Chance is 0.5.

    python examples/probe_layers.py HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import itertools

import layertap
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Labels = NDArray[np.bool_]

# Animals, people and verbs.
TRAINING_WORDS = (
    ["dog", "horse", "bear", "goat", "wolf"],
    ["farmer", "doctor", "child", "teacher"],
    ["chased", "followed", "watched", "pushed"],
)
TEST_WORDS = (["cat", "fox", "lion"], ["sailor", "nurse", "king"], ["attacked", "noticed", "found"])


def make_sentences(
    animals: list[str], people: list[str], verbs: list[str]
) -> tuple[list[str], Labels]:
    sentences, labels = [], []
    for animal, person, verb in itertools.product(animals, people, verbs):
        for actor, other in [(animal, person), (person, animal)]:
            sentences += [
                f"The {actor} {verb} the {other}.",
                f"The {other} was {verb} by the {actor}.",
            ]
            labels += [actor == animal] * 2
    return sentences, np.array(labels)


def probe(training: Floats, labels: Labels, test: Floats) -> Labels:
    """Fits a ridge regression to the labels, and returns its labels for `test`."""
    # A few channels of a language model are far larger than the rest.
    mean, deviation = training.mean(axis=0, dtype=float), training.std(axis=0, dtype=float) + 1e-6
    rows = (training - mean) / deviation
    penalty = 0.1 * len(rows) * np.eye(rows.shape[1])
    weights = np.linalg.solve(rows.T @ rows + penalty, rows.T @ (labels - labels.mean()))
    return np.asarray((test - mean) / deviation @ weights + labels.mean() > 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description="Probes each block of a language model.")
    parser.add_argument("model", help="a decoder such as GPT-2, Llama or Qwen")
    arguments = parser.parse_args()

    training_sentences, training_labels = make_sentences(*TRAINING_WORDS)
    test_sentences, test_labels = make_sentences(*TEST_WORDS)
    shuffled = np.random.default_rng(0).permutation(training_labels)
    # One pass gives every block. In a decoder, only the last token has seen the whole sentence.
    extractor = layertap.Extractor(arguments.model, "@block.*:last")
    training, test = extractor(training_sentences), extractor(test_sentences)
    for block in training:
        accuracy, control = (
            np.mean(probe(training[block], labels, test[block]) == test_labels)
            for labels in (training_labels, shuffled)
        )
        print(f"{block}\t{accuracy:.2f}\t{control:.2f}")


if __name__ == "__main__":
    main()
