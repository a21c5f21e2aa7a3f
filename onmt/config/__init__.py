"""Configuration: YAML files, merged, checked, and turned into frozen dataclasses."""

import importlib
from typing import Any

from onmt.config.merging import load_config

__all__ = ["load_config", "load_model"]


def __getattr__(name: str) -> Any:
    """OpenNMT-tf has `load_model` here, though it needs the layers above this one."""
    if name == "load_model":
        return importlib.import_module("onmt.checkpoints.binding").load_model
    raise AttributeError(f"module 'onmt.config' has no attribute '{name}'")
