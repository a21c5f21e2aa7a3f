"""Describes the tokenizers of transformers: their ids, their languages, and their marks."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.converters.conversion import Request, Side, tokens_by_id
from onmt.converters.generation import translation_tasks
from onmt.converters.languages import M2M_LANGUAGES, OPUS_LANGUAGE, languages_among, one_pair
from onmt.errors import UserError
from onmt.text.languages import closest_language
from onmt.text.lines import read_json
from onmt.text.sentence_pieces import load_processor, pieces_of
from onmt.text.vocabulary import SpecialTokens

Options = dict[str, Any]

_SENTENCEPIECE_FILES = "spiece.model", "sentencepiece.bpe.model"
_FAIRSEQ_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
_FAIRSEQ_LANGUAGE = {
    "m2m_100": r"__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3})",  # M2M-100's, or NLLB's.
    "mbart": r"([a-z]{2})_[A-Z]{2}",
}
_MADLAD_LANGUAGE = r"<2(\w+)>"
_T5_PREFIX = re.compile(r"translate (\w+) to (\w+): ")
_MBART25_LANGUAGES = 25


def read_text(
    folder: Path, config: Mapping[str, Any], request: Request, rows: tuple[int, int]
) -> tuple[Side, Side]:
    """`config` includes the generation settings, and `rows` are those of the two embeddings."""
    try:
        return _TextFiles(folder, config, request).sides(rows)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"{type(error).__name__}: {error}"
        raise UserError(f"The tokenizer in {folder} is not as expected ({reason}).") from None


class _TextFiles:
    def __init__(self, folder: Path, config: Mapping[str, Any], request: Request) -> None:
        self._folder, self._config, self._request = folder, config, request
        self._family = config["model_type"]
        self._settings = self._json("special_tokens_map") | self._json("tokenizer_config")
        listed = self._settings.get("additional_special_tokens")
        self._specials = list(
            map(_content, listed or self._settings.get("extra_special_tokens", []))
        )
        self._subwords = next(
            filter(Path.is_file, map(folder.joinpath, _SENTENCEPIECE_FILES)), None
        )
        self._added: list[str] = []  # By whoever fine-tuned it.

    def _json(self, name: str) -> dict[str, Any]:
        path = self._folder / f"{name}.json"
        return read_json(path) if path.is_file() else {}

    def sides(self, rows: tuple[int, int]) -> tuple[Side, Side]:
        ids = self._ids()
        is_separate = self._settings.get("separate_vocabs")
        target_ids = read_json(self._folder / "target_vocab.json") if is_separate else ids
        source, target = tokens_by_id(ids, rows[0]), tokens_by_id(target_ids, rows[1])
        end, padding = (target[self._id(x)] for x in ("eos_token_id", "pad_token_id"))
        unknown = _content(self._settings.get("unk_token", "<unk>"))
        common, source_marks, target_marks = self._marks(source, target, end)
        start = target_marks.pop("start", None) or target[self._id("decoder_start_token_id")]
        hidden = {start, end, padding, unknown, *self._specials, *_FAIRSEQ_SPECIALS[:1]}
        common["special_tokens"] = [x for x in target if x in hidden or x not in target_ids]
        source_subwords, target_subwords = self._subword_models()
        source_special = SpecialTokens(end, end, end, unknown)  # Only the last two are used.
        return (
            Side(source, source_special, common | source_subwords | source_marks),
            Side(
                target,
                SpecialTokens(padding, start, end, unknown),
                common | target_subwords | target_marks,
            ),
        )

    def _id(self, key: str) -> int:
        match self._config.get(key):
            case int(number) | [int(number)]:
                return number
        raise UserError(f"{self._folder}: the model's {key} must be one number.")

    def _ids(self) -> dict[str, int]:
        added = {
            x["content"]: (int(i), x)
            for i, x in self._settings.get("added_tokens_decoder", {}).items()
        }
        if (whole := self._json("tokenizer")) and self._family != "marian":
            pieces = whole["model"]["vocab"]
            ids = pieces if isinstance(pieces, dict) else {x: i for i, (x, _) in enumerate(pieces)}
            added |= {x["content"]: (x["id"], x) for x in whole["added_tokens"]}
        elif (self._folder / "vocab.json").is_file():
            ids = self._json("vocab")
            if self._family == "m2m_100":
                codes = M2M_LANGUAGES[self._settings.get("language_codes", "m2m100")].split()
                languages = {f"__{code}__": len(ids) + i for i, code in enumerate(codes)}
                ids |= languages
                self._specials += languages
        elif self._subwords:
            pieces = pieces_of(load_processor(self._subwords))
            if self._family in _FAIRSEQ_LANGUAGE:
                pieces = [*_FAIRSEQ_SPECIALS, *pieces[3:], *self._specials]
            ids = {piece: index for index, piece in enumerate(pieces)}
        else:
            raise UserError(f"{self._folder} has no tokenizer. Save the model's own there too.")
        self._specials += [token for token, (_, x) in added.items() if x.get("special")]
        numbered = self._json("added_tokens") | {token: i for token, (i, _) in added.items()}
        self._added = [x for x in numbered if x not in ids and x not in self._specials]
        return {**ids, **numbered}

    def _subword_models(self) -> tuple[Options, Options]:
        """SentencePiece needs no further library, but it knows nothing of added tokens."""
        whole = self._folder / "tokenizer.json"
        if whole.is_file() and self._family != "marian" and (self._added or not self._subwords):
            return ({"tokenizer_json_path": str(whole)},) * 2
        if self._added:
            raise UserError(f"The added token {self._added[0]} needs a tokenizer.json.")
        if self._family == "marian":
            source, target = (str(self._folder / x) for x in ("source.spm", "target.spm"))
            return {"sp_model_path": source}, {"sp_model_path": target}
        if not self._subwords:
            raise UserError(f"{self._folder} has neither tokenizer.json nor a SentencePiece model.")
        return ({"sp_model_path": str(self._subwords)},) * 2

    def _marks(
        self, source: list[str], target: list[str], end: str
    ) -> tuple[Options, Options, Options]:
        """The languages; and what goes around a source, and before a target."""
        if self._family == "bart":
            return {}, {"before": ["<s>"], "after": [end]}, {"before": ["<s>"]}
        if self._family == "marian":
            if names := languages_among(source, OPUS_LANGUAGE):
                return {"target_languages": names}, {"before": ["{target}"], "after": [end]}, {}
            pair = one_pair(self._settings.get("source_lang"), self._settings.get("target_lang"))
            return pair, {"after": [end]}, {}
        if self._family in _FAIRSEQ_LANGUAGE:
            return self._fairseq_marks(target, end)
        return *self._t5_prompt(source, end), {}

    def _fairseq_marks(self, tokens: list[str], end: str) -> tuple[Options, Options, Options]:
        names = languages_among(self._specials, _FAIRSEQ_LANGUAGE[self._family])
        if not names:
            raise UserError(f"The tokenizer in {self._folder} lists no language tokens.")
        codes = {name: code for code, name in names.items()}
        # A model that was fine-tuned for one pair says so.
        forced = self._config.get("forced_bos_token_id") or self._config.get(
            "decoder_start_token_id"
        )
        target = codes.get(tokens[forced or 0]) or self._code_of("tgt_lang", names)
        common: Options = {"source_languages": names, "target_languages": names}
        if target:
            common |= {"source_language": self._code_of("src_lang", names)}
            common |= {"target_language": target}
        language_last = {"after": [end, "{source}"]}
        if self._family != "mbart" or len(names) > _MBART25_LANGUAGES:
            is_legacy = self._settings.get("legacy_behaviour")
            marks = language_last if is_legacy else {"before": ["{source}"], "after": [end]}
            return common, marks, {"before": ["{target}"]}
        # mBART-25's decoder starts from the target's language token, which is therefore fixed.
        if not (code := closest_language(self._request.target_language or target or "", names)):
            raise UserError(f"This model needs a --target_language of {', '.join(names)}.")
        common |= {"target_languages": {code: names[code]}, "target_language": code}
        return common, language_last, {"start": names[code]}

    def _code_of(self, key: str, names: Mapping[str, str]) -> str | None:
        return next((x for x, name in names.items() if self._settings.get(key) in (x, name)), None)

    def _t5_prompt(self, tokens: list[str], end: str) -> tuple[Options, Options]:
        if names := languages_among(tokens, _MADLAD_LANGUAGE):
            return {"target_languages": names}, {"prompt": "{target}", "after": [end]}
        sources, targets = {}, {}
        for (source, target), task in translation_tasks(self._config).items():
            if match := _T5_PREFIX.fullmatch(task.get("prefix", "")):
                sources[source], targets[target] = match.groups()
        if self._request.task_prefix is not None or not sources:
            return {}, {"after": [end]}
        marks = {"prompt": "translate {source} to {target}:", "after": [end]}
        return {"source_languages": sources, "target_languages": targets}, marks


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token)
