"""Trains gensim's word2vec, or scores a file of vectors on the sets that come with gensim."""

import argparse
import json
from pathlib import Path

from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath

# Both sides search the same number of common words for an analogy's answer.
COMMON_WORDS = 30_000


def train(options: argparse.Namespace) -> None:
    """On one thread, with gensim's defaults and its fastest way to read a corpus."""
    model = Word2Vec(corpus_file=str(options.text), workers=1, seed=options.seed)
    model.wv.save_word2vec_format(options.vectors)


def score(options: argparse.Namespace) -> None:
    vectors = KeyedVectors.load_word2vec_format(options.vectors)
    analogies = vectors.evaluate_word_analogies(datapath("questions-words.txt"), restrict_vocab=COMMON_WORDS)

    scores = {
        "WordSim-353": vectors.evaluate_word_pairs(datapath("wordsim353.tsv"))[1].statistic,
        "SimLex-999": vectors.evaluate_word_pairs(datapath("simlex999.txt"))[1].statistic,
        "Analogies": analogies[0],
    }
    print(json.dumps(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("--text", type=Path, help="train on this, and write the vectors")
    parser.add_argument("--seed", type=int, default=0)

    options = parser.parse_args()
    (train if options.text else score)(options)


if __name__ == "__main__":
    main()
