"""Converts a Kaldi text archive to records, and puts its transcripts in the same order."""

import contextlib
import logging
from collections.abc import Sequence

from onmt.cli.console import Parser, console
from onmt.errors import UserError
from onmt.text.lines import refuse_to_overwrite

logger = logging.getLogger(__name__)


def convert(ark: str, prefix: str, txt: str | None) -> int:
    """Returns the number of records. A failure leaves no output."""
    from onmt.data.ark import read_matrices, read_transcripts
    from onmt.data.records import as_record
    from runtime.io.files import replacing
    from runtime.io.records import framed

    outputs = [f"{prefix}.records"]
    if txt:
        outputs.append(f"{prefix}.txt")
    for path in outputs:
        refuse_to_overwrite(path, filter(None, (ark, txt)))
    transcripts, saved, dropped = read_transcripts(txt) if txt else {}, 0, 0
    with contextlib.ExitStack() as stack:
        records, *texts = (stack.enter_context(replacing(path)) for path in outputs)
        for key, matrix in read_matrices(ark):
            if texts and key not in transcripts:
                dropped += 1
                continue
            records.write(framed(as_record(matrix)))
            for text in texts:
                text.write(f"{transcripts.pop(key)}\n".encode())
            saved += 1
        if not saved:
            raise UserError(f"{ark} has no entry" + (f" with a key of {txt}." if txt else "."))
    if dropped or transcripts:
        message = "Dropped %d entries of %s and %d of %s, which the other file lacks."
        logger.warning(message, dropped, ark, len(transcripts), txt)
    return saved


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-ark-to-records --ark feats.ark --txt text --out train"
    parser = Parser("onmt-ark-to-records", __doc__, example)
    add = parser.add_argument
    add("--ark", required=True, metavar="FILE", help="matrices, each after its key")
    add("--txt", metavar="FILE", help="lines of a key and its words, in any order")
    add("--out", required=True, metavar="PREFIX", help="writes PREFIX.records and PREFIX.txt")
    args = parser.parse_args(argv)
    with console():
        count = convert(args.ark, args.out, args.txt)
        print(f"Saved {count} {'aligned ' if args.txt else ''}records.")


if __name__ == "__main__":
    main()
