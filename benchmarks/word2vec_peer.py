"""gensim at our defaults, on all cores, by its fastest reader: `METHOD FILE OUTPUT SEED`."""

import json
import os
import sys
import time

from gensim.models import Word2Vec

if __name__ == "__main__":
    method, path, output, seed = sys.argv[1:]
    model = Word2Vec(sg=int(method == "skipgram"), workers=os.cpu_count(), seed=int(seed))
    model.build_vocab(corpus_file=path)
    start = time.perf_counter()
    _, words = model.train(corpus_file=path, total_words=model.corpus_total_words, epochs=5)
    rate = words / (time.perf_counter() - start)
    model.wv.save_word2vec_format(output)
    print(json.dumps({"tokens_per_second": rate}))
