import sys
from pathlib import Path

import pytest

from onmt.checkpoints.architecture import model_from_file
from tests.onmt.project import MODEL, write

ORIGINAL = """\
import numpy as np
import tensorflow as tf
import opennmt.layers
from opennmt.encoders.rnn_encoder import UnidirectionalRNNEncoder
from opennmt.inputters import *
from opennmt.utils.misc import merge_dict

class Mine(opennmt.models.SequenceToSequence):
  def __init__(self):
    from opennmt import decoders
    super(Mine, self).__init__(
        WordEmbedder("source_words_vocabulary", embedding_size=8, dtype=tf.float32),
        WordEmbedder("target_words_vocabulary", embedding_size=int(np.sqrt(64))),
        UnidirectionalRNNEncoder(1, 4, cell_class=tf.contrib.rnn.LSTMCell),
        decoders.AttentionalRNNDecoder(
            2, 6, bridge=opennmt.layers.DenseBridge(tf.nn.tanh), cell_class=tf.nn.rnn_cell.LSTMCell,
            attention_mechanism_class=tf.contrib.seq2seq.LuongAttention))

  def auto_config(self, num_devices=1):
    config = super(Mine, self).auto_config(num_devices=num_devices)
    return merge_dict(config, {"params": {"beam_width": 7}})

model = Mine
"""


def test_a_model_file_of_the_original_trains_and_no_package_appears(project):
    write("model.py", "\ufeff" + ORIGINAL.replace("\n", "\r\n"))
    log = project.train("--auto_config").log
    assert all(text in log for text in ("beam_width: 7", "length_penalty: 0.6", "Loss for final"))
    assert not {"opennmt", "tensorflow"} & sys.modules.keys()
    assert Path("run/model_description.py").read_bytes() == Path("model.py").read_bytes()
    assert type(model_from_file(Path("run/model_description.py"))).__name__ == "Mine"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            ORIGINAL.replace("rnn_cell.LSTMCell", "rnn_cell.Unheard"),
            "model.py:16: tf.nn.rnn_cell.Unheard is not supported yet",
        ),
        (MODEL.replace("def model():", "def model()"), "model.py:3: expected ':'"),
        (MODEL.replace("def model", "def other"), "model.py must define `model`"),
        (
            MODEL.replace("onmt.layers.CopyBridge(), ", ""),
            "model.py:8: ValueError: the decoder needs a bridge",
        ),
        (
            MODEL.replace("Decoder(1, 32", "Decoder(1, 24"),
            "CopyBridge needs states of the same sizes",
        ),
        (MODEL.replace("CopyBridge()", "CopyBridge"), "instance of Bridge: write CopyBridge()"),
        (MODEL.replace("(1, 32", "(1, 32.0"), "model.py:7: TypeError: 'float' object"),
    ],
    ids=["unsupported", "syntax", "no model", "no bridge", "bridge sizes", "class", "float"],
)
def test_a_mistake_is_one_line(project, source, message):
    write("model.py", source)
    assert message in project.train(fails=True).error
