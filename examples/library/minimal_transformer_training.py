"""Trains a Transformer, or translates with it, in a loop of its own over the library's parts."""

import argparse
import itertools
from pathlib import Path

import onmt
import runtime as rt
from onmt.inputters import ExampleInputter, WordEmbedder

START, END = 1, 2  # The ids of <s> and </s>.


class Network(rt.layers.Module):
    def __init__(self, units, layers):
        super().__init__()
        self.source, self.target = WordEmbedder("source", units), WordEmbedder("target", units)
        self.examples = ExampleInputter(self.source, self.target)
        self.encoder = onmt.encoders.SelfAttentionEncoder(layers, units, 8, 4 * units)
        self.decoder = onmt.decoders.SelfAttentionDecoder(layers, units, 8, 4 * units)
        self.output = onmt.layers.OutputLayer(self.target.vocabulary_size)

    def start(self, source, training):
        memory, state = self.encoder(self.source(source, training), training)
        return self.decoder.start(rt.size_of(memory.values, 0), [memory], state)

    def loss(self, source, target):
        read = self.target([target.starting_with(START)], training=True)
        decoded = self.decoder(read, self.start(source, training=True), training=True)
        labels = target.ending_with(END).unpadded()
        scale = 1 / rt.cast(rt.shape(labels)[0], rt.float32)
        return self.output.loss(decoded.outputs, labels, scale, smoothing=0.1)

    def step(self, words, state):
        decoded, state = self.decoder.step(self.target.embed(words, training=False), state)
        return (self.output.logits(decoded.outputs), decoded.attention), state


def train(network, args):
    inputs, global_step = network.examples.placeholders(), rt.train.create_global_step()
    loss, rate = network.loss(*inputs), rt.placeholder(rt.float32, [])
    update = rt.train.AdamOptimizer(rate, beta2=0.998).minimize(loss, global_step)
    batches = network.examples.make_training_dataset(
        args.src, args.tgt, 3072, "tokens", shuffle_buffer_size=-1, bucket_width=1,
        maximum_features_length=100, maximum_labels_length=100,
    )  # fmt: skip
    saver = rt.train.Saver()
    with rt.Session() as session:
        session.run(rt.global_variables_initializer())
        if latest := rt.train.latest_checkpoint(args.model_dir):
            saver.restore(session, latest)
        done = int(session.run(global_step))
        for step, batch in enumerate(itertools.islice(batches, done, args.steps), done + 1):
            now = 2 * args.units**-0.5 * min(step**-0.5, step * args.warmup_steps**-1.5)
            value, _ = session.run([loss, update], inputs.feed(batch) | {rate: now})
            if step % 50 == 0:
                print(f"Step = {step} ; Learning rate = {now:f} ; Loss = {value:f}", flush=True)
            if step % 1000 == 0 or step == args.steps:
                print(f"Saving checkpoint for step {step}", flush=True)
                saver.save(session, Path(args.model_dir, "model"), step)


def translate(network, args):
    inputs = network.examples.placeholders()
    search = onmt.search.BeamSearch(width=5, length_penalty=0.6, maximum_iterations=200)
    state = network.start(inputs.source, training=False)
    found = search(network.step, state, rt.size_of(inputs.source[0].values, 0))
    best = found.ids[:, 0], found.lengths[:, 0]
    with rt.Session() as session:
        rt.train.Saver().restore(session, rt.train.latest_checkpoint(args.model_dir))
        for batch in network.examples.make_inference_dataset(args.src, 32):
            for ids, length in zip(*session.run(best, inputs.feed(batch)), strict=True):
                print(*network.target.vocabulary.decode(ids[:length]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["train", "translate"])
    parser.add_argument("--src", required=True, help="the source text")
    parser.add_argument("--tgt", help="the target text, to train on")
    parser.add_argument("--src_vocab", required=True)
    parser.add_argument("--tgt_vocab", required=True)
    parser.add_argument("--model_dir", default="checkpoint")
    for flag, default in {"units": 512, "layers": 6, "steps": 100000, "warmup_steps": 8000}.items():
        parser.add_argument(f"--{flag}", type=int, default=default, help="default: %(default)s")
    args = parser.parse_args()
    if args.run == "train" and not args.tgt:
        parser.error("train needs --tgt")
    if args.run == "translate" and not rt.train.latest_checkpoint(args.model_dir):
        parser.error(f"there is no checkpoint in {args.model_dir}")
    network = Network(args.units, args.layers)
    try:
        network.examples.initialize({"source": args.src_vocab, "target": args.tgt_vocab})
        {"train": train, "translate": translate}[args.run](network, args)
    except onmt.UserError as error:
        parser.exit(1, f"Error: {error}\n")


if __name__ == "__main__":
    main()
