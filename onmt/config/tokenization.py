"""Makes a tokenizer of its options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.config.documents import read_yaml
from onmt.text.tokenizers import OpenNMTTokenizer


def load_tokenizer(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> OpenNMTTokenizer:
    """From a mapping or a YAML file. A path in that file may also be relative to the file."""
    options = source if isinstance(source, Mapping) else read_yaml(source)
    tokenizer = OpenNMTTokenizer(params={**options, **(overrides or {})})
    for key, path in () if isinstance(source, Mapping) else tokenizer.files().items():
        beside = Path(str(source)).parent / path
        if not os.path.exists(path) and beside.exists():
            tokenizer.params[key] = str(beside)
    tokenizer.tokenize("")  # Wrong options show now, before any work.
    return tokenizer
