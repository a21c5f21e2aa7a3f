"""Neural machine translation, with the commands and files of OpenNMT-tf 1.x."""

import importlib
from typing import Any

__version__ = "0.1.0"

__all__ = [
    "DocumentTranslation",
    "Glossary",
    "Hypothesis",
    "Runner",
    "Score",
    "Translation",
    "Translator",
    "UserError",
    "adapt",
    "config",
    "decoders",
    "encoders",
    "import_model",
    "inputters",
    "layers",
    "models",
    "search",
    "tokenizers",
]

_MODULE_OF = {
    "Runner": "onmt.runner",
    **dict.fromkeys(["Hypothesis", "Score", "Translation", "Translator"], "onmt.translator"),
    "DocumentTranslation": "onmt.documents.files",
    "Glossary": "onmt.documents.glossary",
    "UserError": "onmt.errors",
    "adapt": "onmt.adaptation.adapting",
    "import_model": "onmt.converters.importing",
}


def __getattr__(name: str) -> Any:
    """Imports each part on first use, so that `--help` does not wait for NumPy."""
    if name in _MODULE_OF:
        return getattr(importlib.import_module(_MODULE_OF[name]), name)
    if name in __all__:
        return importlib.import_module(f"onmt.{name}")
    raise AttributeError(f"module 'onmt' has no attribute '{name}'")
