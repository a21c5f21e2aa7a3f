"""Trains NMTSmall or Transformer-base in eager PyTorch, and prints its target words a second.

usage: pytorch_training.py VOCABULARY_DIR DATA_DIR MODEL COMPUTE_TYPE WARM_UP_STEPS TIMED_STEPS
           [DEVICE]

It gets every advantage that a practised user would give it: full batches sorted by length and
made beforehand, the fused LSTM, attention and Adam, and no logits for padding.
"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

UNITS = 512
PADDING, START, END = 0, 1, 2
DEVICE = sys.argv[7] if len(sys.argv) > 7 else "cpu"
Pair = tuple[list[int], list[int]]


class Model(nn.Module):
    smoothing = 0.0

    def __init__(self, source_words: int, target_words: int) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_words, UNITS)
        self.target_embedding = nn.Embedding(target_words, UNITS)
        self.output_layer = nn.Linear(UNITS, target_words)

    def forward(self, source: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        embeddings = self.source_embedding(source), self.target_embedding(inputs)
        outputs, unpadded = self.decode(*embeddings, source == PADDING), labels != PADDING
        logits = self.output_layer(outputs[unpadded])
        return functional.cross_entropy(logits, labels[unpadded], label_smoothing=self.smoothing)


class NMTSmall(Model):
    def __init__(self, *sizes: int) -> None:
        super().__init__(*sizes)
        self.encoder = nn.LSTM(UNITS, UNITS, num_layers=2, batch_first=True, dropout=0.3)
        self.cells = nn.ModuleList(nn.LSTMCell(depth, UNITS) for depth in (2 * UNITS, UNITS))
        self.memory_layer = nn.Linear(UNITS, UNITS, bias=False)
        self.attention_layer = nn.Linear(2 * UNITS, UNITS, bias=False)
        self.dropout = nn.Dropout(0.3)

    @staticmethod
    def fits(sentences: int, width: int) -> bool:
        return sentences <= 64

    def decode(self, source: Tensor, target: Tensor, padding: Tensor) -> Tensor:
        memory, final = self.encoder(source)
        keys, states = self.memory_layer(memory), list(zip(*final, strict=True))
        history = [memory.new_zeros(len(source), UNITS)]
        for word in target.unbind(1):
            x = torch.cat((word, history[-1]), 1)
            for layer, cell in enumerate(self.cells):
                states[layer] = cell(x, states[layer])
                x = self.dropout(states[layer][0])
            scores = keys.bmm(x.unsqueeze(2)).squeeze(2).masked_fill(padding, -torch.inf)
            context = scores.softmax(1).unsqueeze(1).bmm(memory).squeeze(1)
            history.append(self.attention_layer(torch.cat((x, context), 1)))
        return self.dropout(torch.stack(history[1:], 1))


class Transformer(Model):
    smoothing = 0.1

    def __init__(self, *sizes: int) -> None:
        super().__init__(*sizes)
        self.network = nn.Transformer(batch_first=True, norm_first=True)  # Base, by default.
        self.register_buffer("positions", torch.rand(101, UNITS))
        self.dropout = nn.Dropout(0.1)

    @staticmethod
    def fits(sentences: int, width: int) -> bool:
        return sentences * width <= 3072

    def decode(self, source: Tensor, target: Tensor, padding: Tensor) -> Tensor:
        inputs = (self.dropout(x + self.positions[: x.size(1)]) for x in (source, target))
        future = self.network.generate_square_subsequent_mask(target.size(1), DEVICE)
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        return self.network(*inputs, tgt_mask=future, tgt_is_causal=True, **masks)


def encode(text: Path, vocabulary: Path) -> tuple[list[list[int]], int]:
    ids = {word: i for i, word in enumerate(vocabulary.read_text("utf-8").split())}
    lines = text.read_text("utf-8").rstrip("\n").split("\n")
    return [[ids.get(word, len(ids)) for word in line.split()] for line in lines], len(ids) + 1


def full_batches(pairs: list[Pair], model: NMTSmall | Transformer) -> Iterator[list[Pair]]:
    widths = [max(len(source), len(target) + 1) for source, target in pairs]
    order, start = sorted(range(len(pairs)), key=widths.__getitem__), 0
    for end, line in enumerate(order):
        if not model.fits(end + 1 - start, widths[line]):
            yield [pairs[i] for i in order[start:end]]
            start = end


def tensors(pairs: list[Pair]) -> list[Tensor]:
    """The source, the decoder's inputs and its labels."""
    columns = zip(*((s, [START, *t], [*t, END]) for s, t in pairs), strict=True)
    return [
        nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True).to(DEVICE)
        for rows in columns
    ]


def main(
    vocabularies: Path, data: Path, name: str, compute_type: str, warm_up: int, timed: int
) -> None:
    sources, source_words = encode(data / "src-train.txt", vocabularies / "src-vocab.txt")
    targets, target_words = encode(data / "tgt-train.txt", vocabularies / "tgt-vocab.txt")
    model = {"NMTSmall": NMTSmall, "Transformer": Transformer}[name](source_words, target_words)
    model.to(DEVICE)
    epoch = list(full_batches(list(zip(sources, targets, strict=True)), model))
    batches = list(
        map(
            tensors,
            random.Random(1).sample(epoch * (1 + (warm_up + timed) // len(epoch)), warm_up + timed),
        )
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.0002, fused=True)

    def train(batches: list[list[Tensor]]) -> float:
        start = time.perf_counter()
        for batch in batches:
            optimizer.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=compute_type == "bfloat16"):
                loss = model(*batch)
            loss.backward()
            if name == "NMTSmall":
                nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        loss.item()  # Waits for a GPU.
        seconds = time.perf_counter() - start
        return sum(int(labels.count_nonzero()) for *_, labels in batches) / seconds

    train(batches[:warm_up])
    print("Speed:", train(batches[warm_up:]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *sys.argv[3:5], *map(int, sys.argv[5:7]))
