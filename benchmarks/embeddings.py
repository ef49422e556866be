"""Making the sentence embeddings of the `real` preset, from about 60,000 short texts, one a line.

    pip install sentence-transformers
    apt-cache dumpavail | sed -n 's/^Description: //p' | python benchmarks/embeddings.py FILE.npy

Then name that file in DIGITBENCH_EMBEDDINGS. The model is downloaded on first use. Run this in an
environment without digitbench: `transformers` takes our `kernels` for another package of that name.
"""

import argparse
import sys

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file", help="where to save them")
    file = parser.parse_args().file
    from sentence_transformers import SentenceTransformer

    texts = [line.strip() for line in sys.stdin if line.strip()]
    vectors = SentenceTransformer(MODEL).encode(texts, batch_size=256, show_progress_bar=True)
    np.save(file, np.random.default_rng(0).permutation(vectors))


if __name__ == "__main__":
    main()
