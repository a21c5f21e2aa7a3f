"""The keys that an export's signatures and the engine agree on."""

# The options that the sentences of one search share, and those that each may have of its own.
SHARED_OPTIONS = ("beam_width", "sampling_topk")
SENTENCE_OPTIONS = (
    "length_penalty",
    "length_penalty_offset",
    "beam_early_stopping",
    "maximum_iterations",
    "minimum_decoding_length",
    "sampling_temperature",
    "repetition_penalty",
    "no_repeat_ngram_size",
)
# How the keys of a search's state start. The attention's are left out when nobody wants it.
STATE, ATTENTION_STATE = "state/", "state/attention/"
NEW = "new/"  # Before those of the second state that `join` takes.
VOCABULARY_KEYS = "source", "target", "essential"  # The outputs of `vocabularies`.
