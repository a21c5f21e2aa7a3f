"""Stand-ins for a model, which rewrite a sentence word by word and report perfect attention."""

import numpy as np

from onmt.config.schema import Config
from onmt.documents.translating import Engine, SegmentTranslator
from onmt.formats.documents import open_document
from onmt.inference.options import DecodingOptions
from onmt.inference.results import Hypothesis, Translation
from onmt.tasks import Task
from onmt.text.tokenizers import SPACES


# Each gives, for a sentence's words, the translation's words with the places of their sources.
def copying(words):
    return list(enumerate(words))


def shouting(words):
    return [(i, word.upper()) for i, word in enumerate(words)]


def reversing(words):
    return shouting(words)[::-1]


def hostile(words):
    """It drops words, repeats others, and writes every format's syntax."""
    noise = "1.", "<script>", "&amp;", "]]>", "**[a](b)", "`", '"', "\\", "\x01", "-->", "|", "X9"
    return [*((0, x) for x in noise), *shouting(words)[1::2] * 2]


class Mimic:
    def __init__(self, rewrite, glossary=None, **engine):
        self.rewrite, self.requests = rewrite, []
        options = DecodingOptions.of(Task.TRANSLATION, Config())
        engine = Engine(self._run, SPACES, SPACES, options, "en", True, True)._replace(**engine)
        self.segments = SegmentTranslator(engine, glossary)

    def _run(self, requests):
        self.requests += requests
        return list(map(self._translate, requests))

    def _translate(self, request):
        (words,) = request.source
        places, tokens = zip(*self.rewrite(words), strict=True)
        tokens = [*request.prefix, *tokens[len(request.prefix) :]]
        attention = np.eye(len(words))[[*places, *[places[-1]] * len(tokens)][: len(tokens)]]
        return Translation(words, [Hypothesis(" ".join(tokens), tokens, -1.0, attention)])

    def file(self, content, name, kind=None):
        document = open_document(content, name, kind)
        self.results = self.segments(document.segments, document.style)
        return document.write([x.segments[0] for x in self.results], "de")

    def __call__(self, text, kind="text"):
        return self.file(text.encode(), "in", kind).decode()
