"""Translates text and documents, with their tags, placeholders and terms intact."""

import argparse
import contextlib
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onmt.cli.console import (
    MODEL_HELP,
    Parser,
    add_device_flag,
    add_language_flags,
    add_shortlist_flag,
    console,
)
from onmt.errors import UserError
from onmt.text.file_kinds import DOCUMENT_SUFFIXES

logger = logging.getLogger(__name__)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    example = "onmt-translate --model mine --glossary terms.csv manual.docx --output manual.de.docx"
    parser = Parser("onmt-translate", __doc__, example)
    add = parser.add_argument
    add("input", metavar="INPUT", help="a file, a folder, or - for standard input")
    add("--model", required=True, help=f"an export, {MODEL_HELP}")
    add("--output", metavar="FILE", help="a folder, if the input is one (default: standard output)")
    add("--format", choices=list(DOCUMENT_SUFFIXES), help="default: by the file's name, or text")
    add("--glossary", metavar="FILE", help="terms and their translations, in CSV, TSV or TBX")
    add_language_flags(parser)
    add("--beam_width", type=int, metavar="N", help="default: the model's")
    add("--compute_type", choices=["float32", "bfloat16", "int8"], help="int8 is the fastest")
    add_device_flag(parser)
    add_shortlist_flag(parser)
    args = parser.parse_args(argv)
    if Path(args.input).is_dir() and not args.output:
        parser.error("a folder needs --output")
    return args


def _files(args: argparse.Namespace) -> list[tuple[Path, Path | None]]:
    """Each input, with its output."""
    from onmt.formats.documents import format_of
    from onmt.text.lines import refuse_to_overwrite

    source, output = Path(args.input), Path(args.output) if args.output not in (None, "-") else None
    if not (source.is_dir() and output):
        if args.input != "-":
            source.stat()
        if output and output.is_dir():
            output /= source.name
        refuse_to_overwrite(output or "", filter(None, [source, args.glossary]))
        return [(source, output)]
    if output.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(
        output.resolve()
    ):
        raise UserError(f"Neither of {source} and {output} may be inside the other.")
    found = sorted(
        x for x in source.rglob("[!.]*") if x.is_file() and (args.format or format_of(x))
    )
    if not found:
        raise UserError(f"{source} has no file of a known format. --format names one for all.")
    return [(path, output / path.relative_to(source)) for path in found]


def _translator(args: argparse.Namespace, stack: contextlib.ExitStack) -> Any:
    from onmt.converters.importing import import_model, is_own_model
    from onmt.translator import Translator

    if not is_own_model(model := Path(args.model)):
        model = Path(
            stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "model"
        )
        import_model(
            args.model,
            model,
            source_language=args.source_language,
            target_language=args.target_language,
        )
    return Translator(
        model, device=args.device, compute_type=args.compute_type, shortlist=args.shortlist
    )


def _translate(
    translator: Any, source: Path, output: Path | None, args: argparse.Namespace, **options: Any
) -> None:
    from onmt.text.lines import open_binary_output

    given = sys.stdin.buffer.read() if args.input == "-" else source
    result = translator.translate_document(given, format=args.format, progress=True, **options)
    for warning in result.warnings:
        logger.warning("%s: %s.", source, warning)
    if not output:
        sys.stdout.buffer.write(result.content)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    with open_binary_output(output) as file:
        file.write(result.content)


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)
    from runtime import errors

    with console("WARN", expected=(errors.OpError,)), contextlib.ExitStack() as stack:
        files, translator = _files(args), _translator(args, stack)
        options = {key: getattr(args, key) for key in ("source_language", "target_language")}
        if args.glossary:
            options["glossary"] = translator.glossary(args.glossary, **options)
        failures = 0
        for source, output in files:
            try:
                _translate(translator, source, output, args, beam_width=args.beam_width, **options)
            except UserError as error:
                if len(files) == 1:
                    raise
                logger.error("%s", error)
                failures += 1
        if failures:
            raise UserError(f"{failures} of {len(files)} files were not translated.")


if __name__ == "__main__":
    main()
