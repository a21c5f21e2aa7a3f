"""Imports a public model as a model directory: OPUS-MT, M2M-100, NLLB, BART, mBART, T5, Marian."""

from collections.abc import Sequence

from onmt.cli.console import Parser, add_language_flags, console


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-import google-t5/t5-small --output_dir ende --target_language de"
    parser = Parser("onmt-import", __doc__, example)
    add = parser.add_argument
    add("source", help="a folder, a zip, Marian's .npz file, or a name on Hugging Face's hub")
    add("--output_dir", required=True, metavar="DIR", help="the model directory to write")
    add_language_flags(parser)
    add("--revision", help="the hub's branch, tag or commit (default: main)")
    add("--task_prefix", metavar="TEXT", help="put this before each source, as T5's task")
    args = parser.parse_args(argv)

    from onmt.converters.importing import import_model

    with console():
        import_model(**vars(args))


if __name__ == "__main__":
    main()
