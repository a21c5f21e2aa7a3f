"""A language model of the size of the smallest GPT-2 (Radford and others, 2019)."""

import onmt
import runtime as rt


class GPT2Small(onmt.models.LanguageModel):
    def __init__(self):
        decoder = onmt.decoders.SelfAttentionDecoderV2(
            num_layers=12,
            num_units=768,
            num_heads=12,
            ffn_inner_dim=3072,
            ffn_activation=rt.nn.gelu,
            position_encoder=onmt.layers.PositionEmbedder(maximum_position=1024),
        )
        super().__init__(decoder, embedding_size=768)

    def auto_config(self, num_devices=1):
        return super().auto_config(num_devices) | {
            "params": {
                "optimizer": "AdamOptimizer",
                "learning_rate": 0.00025,
                "decay_type": "cosine_annealing",
                "decay_params": {"max_step": 1000000, "warmup_steps": 2000},
                "average_loss_in_time": True,
            },
            "train": {"batch_size": 64, "bucket_width": 1, "maximum_features_length": 512},
        }


model = GPT2Small
