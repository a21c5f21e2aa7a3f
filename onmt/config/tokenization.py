"""A tokenizer's options, read from a file or written to one."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.config.checking import check_section
from onmt.config.documents import read_yaml, to_yaml
from onmt.text import pretrained
from onmt.text.tokenizers import OpenNMTTokenizer

TOKENIZER_FILE = "{}tokenizer_config.yml"  # After a prefix such as `source_`.


def load_tokenizer(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> OpenNMTTokenizer:
    """From a mapping or a YAML file. A path in that file may also be relative to the file."""
    options = source if isinstance(source, Mapping) else read_yaml(source)
    params = {**options, **(overrides or {})}
    tokenizer = OpenNMTTokenizer(params=params)
    if params.get("mode") == pretrained.MODE:
        checked = check_section(params, "tokenization", pretrained.PretrainedOptions, {})
        tokenizer = pretrained.PretrainedTokenizer(checked)
    if not isinstance(source, Mapping):
        for key, path in tokenizer.files().items():
            beside = Path(source).parent / path
            if not os.path.exists(path) and os.path.exists(beside):
                tokenizer.params[key] = str(beside)
    tokenizer.tokenize("")  # Reports invalid options now, before any work.
    return tokenizer


def tokenizer_files(config_file: Path, tokenizer: OpenNMTTokenizer) -> dict[Path, bytes]:
    """Returns the files that store a tokenizer: its options, and its subword models by hash."""
    files, options = {}, dict(tokenizer.params)
    for key, path in tokenizer.files().items():
        content = path.read_bytes()
        options[key] = f"subwords-{hashlib.sha256(content).hexdigest()[:12]}{path.suffix}"
        files[config_file.with_name(options[key])] = content
    return files | {config_file: to_yaml(options).encode()}
