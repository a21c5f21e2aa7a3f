"""Translates character by character.

Build both vocabularies with `onmt-build-vocab --tokenizer CharacterTokenizer`. Sentences are five
or six times as long as in words, so raise the length limits and `params.maximum_iterations`.
"""

import onmt


def characters(vocabulary_key):
    tokenizer = onmt.tokenizers.CharacterTokenizer()
    return onmt.inputters.WordEmbedder(vocabulary_key, 30, tokenizer=tokenizer)


def model():
    return onmt.models.SequenceToSequence(
        characters("source_chars_vocabulary"),
        characters("target_chars_vocabulary"),
        onmt.encoders.BidirectionalRNNEncoder(4, 512, onmt.layers.ConcatReducer()),
        onmt.decoders.AttentionalRNNDecoder(4, 512, onmt.layers.CopyBridge()),
    )
