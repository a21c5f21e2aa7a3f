"""usage: translate.py MODEL SENTENCE...     MODEL is an export or a model directory."""

import sys

import onmt

translator = onmt.Translator(sys.argv[1])
for translation in translator.translate(sys.argv[2:]):
    print(translation.text)
