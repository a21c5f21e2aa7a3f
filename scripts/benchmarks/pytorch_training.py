"""Trains NMTSmall in eager PyTorch, and prints its target words a second.

usage: pytorch_training.py DATA_DIR VOCABULARY_DIR WARM_UP_STEPS TIMED_STEPS

It gets every advantage that a practised user would give it: full batches sorted by length and
made beforehand, the fused LSTM and Adam, and no logits for padding.
"""

import random
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

UNITS, LAYERS, DROPOUT, BATCH_SIZE = 512, 2, 0.3, 64
PADDING, START, END = 0, 1, 2


class Model(nn.Module):
    def __init__(self, source_words: int, target_words: int) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_words, UNITS)
        self.target_embedding = nn.Embedding(target_words, UNITS)
        self.encoder = nn.LSTM(UNITS, UNITS, LAYERS, batch_first=True, dropout=DROPOUT)
        self.cells = nn.ModuleList(nn.LSTMCell(depth, UNITS) for depth in (2 * UNITS, UNITS))
        self.memory_layer = nn.Linear(UNITS, UNITS, bias=False)
        self.attention_layer = nn.Linear(2 * UNITS, UNITS, bias=False)
        self.output_layer = nn.Linear(UNITS, target_words)

    def forward(self, source: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        memory, final = self.encoder(self.source_embedding(source))
        keys = self.memory_layer(memory)
        hidden = (source == PADDING).unsqueeze(2)
        states = list(zip(*final, strict=True))
        history = [memory.new_zeros(len(source), UNITS)]
        for word in self.target_embedding(inputs).unbind(1):
            x = torch.cat((word, history[-1]), 1)
            for layer, cell in enumerate(self.cells):
                states[layer] = cell(x, states[layer])
                x = functional.dropout(states[layer][0], DROPOUT)
            scores = keys.bmm(x.unsqueeze(2)).masked_fill(hidden, -torch.inf).squeeze(2)
            context = scores.softmax(1).unsqueeze(1).bmm(memory).squeeze(1)
            history.append(self.attention_layer(torch.cat((x, context), 1)))
        unpadded = labels != PADDING
        outputs = functional.dropout(torch.stack(history[1:], 1)[unpadded], DROPOUT)
        return functional.cross_entropy(self.output_layer(outputs), labels[unpadded])


def encode(text: Path, vocabulary: Path) -> tuple[list[list[int]], int]:
    ids = {word: i for i, word in enumerate(vocabulary.read_text("utf-8").split())}
    lines = text.read_text("utf-8").rstrip("\n").split("\n")
    return [[ids.get(word, len(ids)) for word in line.split()] for line in lines], len(ids) + 1


def tensors(pairs: list[tuple[list[int], list[int]]]) -> list[Tensor]:
    """The source, the decoder's inputs and its labels."""
    columns = zip(
        *((source, [START, *target], [*target, END]) for source, target in pairs), strict=True
    )
    return [nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True) for rows in columns]


def main(data: Path, vocabularies: Path, warm_up: int, timed: int) -> None:
    sources, source_words = encode(data / "src-train.txt", vocabularies / "src-vocab.txt")
    targets, target_words = encode(data / "tgt-train.txt", vocabularies / "tgt-vocab.txt")
    pairs = sorted(zip(sources, targets, strict=True), key=lambda p: max(len(p[0]), len(p[1]) + 1))
    starts = random.Random(1).sample(range(0, len(pairs) - BATCH_SIZE, BATCH_SIZE), warm_up + timed)
    batches = [tensors(pairs[start : start + BATCH_SIZE]) for start in starts]

    model = Model(source_words, target_words)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.0002, fused=True)

    def train(batches: list[list[Tensor]]) -> float:
        start = time.perf_counter()
        for batch in batches:
            optimizer.zero_grad()
            model(*batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        seconds = time.perf_counter() - start
        return sum(int(labels.count_nonzero()) for *_, labels in batches) / seconds

    train(batches[:warm_up])
    print(train(batches[warm_up:]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
