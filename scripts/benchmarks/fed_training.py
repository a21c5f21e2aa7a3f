"""Opens a corpus once; measures the input pipeline alone, and then a training on it.

usage: fed_training.py CONFIG BATCHES
"""

import itertools
import logging
import resource
import sys
import tempfile
import time

from onmt.checkpoints.directory import ModelDirectory
from onmt.config.checking import to_config
from onmt.config.merging import load_config
from onmt.config.session import open_session
from onmt.data.epochs import Epochs, Position
from onmt.models.catalog import TransformerTiny
from onmt.training.corpora import open_mixture
from onmt.training.trainer import Course, Trainer
from runtime import ConfigProto

logging.basicConfig(level=logging.INFO)
model, start = TransformerTiny(), time.perf_counter()
settings = load_config(sys.argv[1], model.auto_config())
config = to_config(settings)
model.initialize(settings["data"])
mixture = open_mixture(model, config, settings["data"])
print("Seconds:", time.perf_counter() - start)

epochs = Epochs(mixture, config.train, 1, config.train.batch_size)
near_the_end = Position(0, len(epochs.plan(0)) - 10)  # So that it plans the next epoch too.
for _ in itertools.islice(epochs.batches(near_the_end), int(sys.argv[2])):
    pass
unit = 1 if sys.platform == "darwin" else 1024
print("Megabytes:", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)

with tempfile.TemporaryDirectory() as path:
    directory = ModelDirectory(path)
    with open_session(model.asks_float16, ConfigProto(), None, directory.path) as session:
        trainer = Trainer(session, Course(model, config, directory, seed=1), replicas=1)
        trainer.start({**settings, "model_dir": path}, None)
        trainer.run(mixture, None)
