"""transformers' cached `generate` on a causal BERT of a model's size: `MODEL FILE BEAMS`.

It has no prefix mask, so it cannot run our weights as we do. Each batch is made to write as many
tokens as the longest of our outputs for it. FILE holds JSON pairs of a source and that length.
"""

import json
import sys
import time
from pathlib import Path

from transformers import AutoTokenizer, BertLMHeadModel

from benchmarks.torch_peer import inference_dtype

BATCH = 32

if __name__ == "__main__":
    folder, path, beams = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    model = BertLMHeadModel.from_pretrained(folder, is_decoder=True, dtype=inference_dtype()).eval()
    pairs = sorted(json.loads(Path(path).read_text()), key=lambda pair: len(pair[0]))
    for part in (pairs[:BATCH], pairs):  # The first warms up.
        start = time.perf_counter()
        for first in range(0, len(part), BATCH):
            sources, lengths = zip(*part[first : first + BATCH], strict=True)
            inputs = tokenizer(
                sources, padding=True, return_tensors="pt", return_token_type_ids=False
            )
            steps = {"min_new_tokens": max(lengths), "max_new_tokens": max(lengths)}
            tokenizer.batch_decode(model.generate(**inputs, **steps, num_beams=int(beams)))
    print(json.dumps({"rate": len(pairs) / (time.perf_counter() - start)}))
