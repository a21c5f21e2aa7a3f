import re

import numpy as np
import pytest

from onmt.config.schema import Params
from onmt.training.schedules import LearningRate
from runtime.backends import available_kernels, has_fast_bfloat16
from tests.onmt.project import TRANSFORMER, read_lines, tensors, write

needs_native = pytest.mark.skipif(
    available_kernels() == ["numpy"], reason="needs the native kernels"
)
SMALL = {"batch_size": 300, "effective_batch_size": None}


def use_transformer(options=""):
    write("model.py", TRANSFORMER.replace("ffn_inner_dim=64,", f"ffn_inner_dim=64, {options}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "flags"),
    [("", []), ("pre_norm=False, share_embeddings=2", []), ("", ["--compute_type", "bfloat16"])],
)
def test_a_transformer_learns_to_reverse(project, options, flags):
    use_transformer(f"dropout=0.02, attention_dropout=0.02, relu_dropout=0.02, {options}")
    params = {
        "optimizer": "LazyAdamOptimizer",
        "learning_rate": 0.5,
        "decay_params": {"warmup_steps": 100},
    }
    project.train("--auto_config", *flags, steps=1000, params=params, train=SMALL)
    lines = project.infer(None, *flags).lines
    assert sum(a == b for a, b in zip(lines, read_lines("tgt-test.txt"), strict=True)) >= 15


def test_accumulation_sums_and_resumes_exactly(project):
    use_transformer()
    train = {"batch_size": 100, "effective_batch_size": 250}
    log = project.train("--auto_config", steps=12, model_dir="whole", train=train).log
    assert "Accumulate gradients of 3 iterations to reach effective batch size of 250" in log
    for steps in (5, 12):
        project.train("--auto_config", steps=steps, train=train)
    np.testing.assert_equal(tensors("run/model.ckpt-12"), tensors("whole/model.ckpt-12"))
    assert not any(name.endswith("/sum") for name in tensors("run/model.ckpt-12"))


def test_param_init_is_ignored(project):
    use_transformer()
    project.train(params={"param_init": 0.001})
    kernel = tensors("run/model.ckpt-0")["encoder/layers/1/self_attention/qkv/kernel"]
    assert np.abs(kernel).max() == pytest.approx((6 / (32 + 96)) ** 0.5, rel=0.01)


@pytest.mark.parametrize(("level", "tables"), [(0, 3), (1, 2), (2, 2), (3, 1)])
def test_each_level_of_sharing(project, level, tables):
    use_transformer(f"share_embeddings={level}")
    if level % 2:
        assert "src.vocab and tgt.vocab differ" in project.train(fails=True).error
    project.build_vocab("src.txt", "tgt.txt", "--save_vocab", "joint")
    project.train(data={"source_words_vocabulary": "joint", "target_words_vocabulary": "joint"})
    assert sum(x.shape == (20, 32) for x in tensors("run/model.ckpt-0").values()) == tables


@needs_native
def test_a_float16_model_gets_what_the_processor_gains_from(project, kernels):
    write("model.py", TRANSFORMER.replace("rt.float32", "rt.float16"))
    log = project.train().log
    assert "float16" not in log.replace("bfloat16", "").replace("a_float16", "")
    assert re.search(r"threads, in (\w+)", log)[1] == (
        "bfloat16" if has_fast_bfloat16() else "float32"
    )
    assert tensors("run/model.ckpt-2")["source_inputter/embedding"].dtype == np.float32


def test_int8_cannot_train(project):
    assert "int8 is for inference only" in project.train("--compute_type", "int8", fails=True).error


def test_the_noam_schedules():
    arguments = {"model_dim": 16, "warmup_steps": 100}
    rate = LearningRate(
        Params(learning_rate=2.0, decay_type="noam_decay_v2", decay_params=arguments)
    )
    assert [rate(t) for t in (0, 49, 99, 399)] == pytest.approx([0.0005, 0.025, 0.05, 0.025])
    legacy = {"decay_type": "noam_decay", "decay_rate": 16, "decay_steps": 100, "staircase": True}
    bounds = {"minimum_learning_rate": 0.001, "maximum_learning_rate": 0.04}
    rate = LearningRate(
        Params(learning_rate=2.0, start_decay_steps=10, decay_step_duration=2, **legacy, **bounds)
    )
    assert [rate(t) for t in (0, 109, 208, 808)] == pytest.approx([0.001, 0.025, 0.04, 0.025])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_dim": 8}, "noam_decay_v2 needs params.decay_params.warmup_steps"),
        (
            {"model_dim": 8, "warmup": 1},
            "has warmup, but noam_decay_v2 takes model_dim, warmup_steps",
        ),
        ({"model_dim": 8, "warmup_steps": 0}, "must be a number (above 0)"),
    ],
)
def test_wrong_arguments_of_a_schedule(project, arguments, message):
    assert (
        message
        in project.train(
            params={"decay_type": "noam_decay_v2", "decay_params": arguments}, fails=True
        ).error
    )
