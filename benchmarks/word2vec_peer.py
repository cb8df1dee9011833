"""gensim at our defaults, on all cores: `METHOD FILE OUTPUT SEED READER`.

Its `file` reader is the faster, but counts progress by thread, so that its learning rate falls
more slowly than it was told. Quality is therefore compared with the `lines` reader.
"""

import json
import os
import sys
import time

from gensim.models import Word2Vec
from gensim.models.word2vec import LineSentence

if __name__ == "__main__":
    method, path, output, seed, reader = sys.argv[1:]
    model = Word2Vec(sg=int(method == "skipgram"), workers=os.cpu_count(), seed=int(seed))
    corpus = {"corpus_file": path} if reader == "file" else {"corpus_iterable": LineSentence(path)}
    model.build_vocab(**corpus)
    start = time.perf_counter()
    _, words = model.train(**corpus, total_words=model.corpus_total_words, epochs=5)
    rate = words / (time.perf_counter() - start)
    model.wv.save_word2vec_format(output)
    print(json.dumps({"tokens_per_second": rate}))
