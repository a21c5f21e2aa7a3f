"""Fine-tunes a T5 into French with transformers, and prints its target tokens a second.

usage: transformers_training.py WORK_DIR MODEL SOURCE TARGET COMPUTE_TYPE WARM_UP_STEPS TIMED_STEPS

Its batches are sorted by length and made beforehand, and it has the fused Adam.
"""

import random
import sys
import time
from pathlib import Path

import torch
import transformers

BATCH_TOKENS, MAX_TOKENS = 1024, 200


def main(name: str, source: str, target: str, compute_type: str, warm_up: int, steps: int) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).train()
    sources, targets = (Path(x).read_text("utf-8").splitlines() for x in (source, target))
    encoded = tokenizer([f"translate English to French: {x}" for x in sources], text_target=targets)
    pairs = zip(encoded.input_ids, encoded.labels, strict=True)
    batches: list[list[dict]] = [[]]
    for width, ids, labels in sorted((max(map(len, pair)), *pair) for pair in pairs):
        if width > MAX_TOKENS:
            break
        if (len(batches[-1]) + 1) * width > BATCH_TOKENS:
            batches.append([])
        batches[-1].append({"input_ids": ids, "labels": labels})
    collate = transformers.DataCollatorForSeq2Seq(tokenizer)
    chosen = list(map(collate, random.Random(0).sample(batches, warm_up + steps)))
    optimizer = torch.optim.Adam(model.parameters(), 5e-4, fused=True)
    for step, batch in enumerate(chosen):
        if step == warm_up:
            start = time.perf_counter()
        with torch.autocast("cpu", enabled=compute_type == "bfloat16"):
            loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    tokens = sum(int((batch.labels >= 0).sum()) for batch in chosen[warm_up:])
    print("Speed:", tokens / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[2:6], *map(int, sys.argv[6:]))
