"""Configuration: YAML files, merged, checked, and turned into frozen dataclasses."""

from onmt.config.merging import load_config

__all__ = ["load_config"]
