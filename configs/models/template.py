"""A starting point: copy it, change the parts, and pass it as `--model`. See docs/models.md."""

import onmt


class MyModel(onmt.models.SequenceToSequence):
    def __init__(self):
        super().__init__(
            # Each inputter names the key of `data` that holds its vocabulary.
            source_inputter=onmt.inputters.WordEmbedder("source_words_vocabulary", 256),
            target_inputter=onmt.inputters.WordEmbedder("target_words_vocabulary", 256),
            encoder=onmt.encoders.BidirectionalRNNEncoder(num_layers=1, num_units=256),
            decoder=onmt.decoders.AttentionalRNNDecoder(
                num_layers=1, num_units=256, bridge=onmt.layers.CopyBridge()
            ),
        )

    def auto_config(self, num_devices=1):
        """What `--auto_config` adds. The configuration files come before it."""
        config = super().auto_config(num_devices)
        config["params"] |= {"optimizer": "AdamOptimizer", "learning_rate": 0.001}
        config["train"] |= {"batch_size": 64}
        return config


# The file must define `model`: a class or a function that takes no arguments.
model = MyModel
