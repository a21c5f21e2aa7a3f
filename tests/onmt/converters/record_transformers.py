"""Writes small models with transformers, and records what it computes for them and for public ones.

Run it from the project's root, with a Python that has torch, transformers and sentencepiece:
    python -m tests.onmt.converters.record_transformers
"""

import json
import os
import shutil
from pathlib import Path

import safetensors.torch
import sentencepiece
import tokenizers
import torch
import transformers as hf

from tests.onmt.converters.sentences import SOURCES, TARGETS, corpus

HERE = Path(__file__).parent
STEPS = 12
FAIRSEQ = {"d_model": 8, "encoder_layers": 2, "decoder_layers": 2, "max_position_embeddings": 160}
FAIRSEQ |= {f"{x}_attention_heads": 2 for x in ("encoder", "decoder")}
FAIRSEQ |= {f"{x}_ffn_dim": 12 for x in ("encoder", "decoder")}
T5 = {"d_model": 8, "d_kv": 6, "num_heads": 2, "d_ff": 12, "num_layers": 2}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
T5 |= {"decoder_start_token_id": 0}


def learn(path, lines, **options):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(corpus(lines)),
            model_writer=file,
            **{"vocab_size": 90, "normalization_rule_name": "identity", **options},
            character_coverage=1,
            minloglevel=2,
        )
    processor = sentencepiece.SentencePieceProcessor(str(path))
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(len(processor))]


def write_ids(path, tokens):
    path.write_text(json.dumps({x: i for i, x in enumerate(dict.fromkeys(tokens))}))
    return str(path)


def opus(folder, languages=(), separate=False):
    sides = {"source": SOURCES, "target": TARGETS}
    source, target = ([x for x, _ in learn(folder / f"{k}.spm", v)[3:]] for k, v in sides.items())
    own = source if separate else source + target
    vocab = write_ids(folder / "vocab.json", ["</s>", "<unk>", *languages, *own, "<pad>"])
    sizes = [len(json.loads(Path(vocab).read_text()))] * 2
    options = {"source_lang": "en", "target_lang": "gem" if languages else "de"}
    if separate:
        tokens = ["</s>", "<unk>", *target, "<pad>"]
        options["target_vocab_file"] = write_ids(folder / "target_vocab.json", tokens)
    files = (str(folder / f"{side}.spm") for side in sides)
    tokenizer = hf.MarianTokenizer(*files, vocab, separate_vocabs=separate, **options)
    config = hf.MarianConfig(
        vocab_size=sizes[0],
        pad_token_id=sizes[0] - 1,
        decoder_start_token_id=sizes[0] - 1,
        activation_function="swish",
        scale_embedding=True,
        share_encoder_decoder_embeddings=not separate,
        **FAIRSEQ,
    )
    return tokenizer, config, {"prefix": ">>deu<< " if languages else ""}


def m2m(folder):
    pieces = learn(path := folder / "sentencepiece.bpe.model", SOURCES + TARGETS, model_type="bpe")
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(x for x, _ in pieces[3:])]
    vocab = write_ids(folder / "vocab.json", tokens)
    tokenizer = hf.M2M100Tokenizer(vocab, str(path), src_lang="en", tgt_lang="de")
    config = hf.M2M100Config(vocab_size=len(tokens) + 108, **FAIRSEQ)
    return tokenizer, config, {"forced": "__de__"}


def nllb(folder):
    (rules := folder / "rules.tsv").write_text("FB01\t66 69\n")  # Far smaller than NFKC.
    options = {"normalization_rule_name": "", "normalization_rule_tsv": os.path.relpath(rules)}
    learn(folder / "sentencepiece.bpe.model", SOURCES + TARGETS, model_type="bpe", **options)
    rules.unlink()
    codes = ["arb_Arab", "deu_Latn", "eng_Latn", "fra_Latn", "zho_Hans", "zho_Hant"]
    tokenizer = hf.NllbTokenizer.from_pretrained(
        folder, extra_special_tokens=codes, src_lang="eng_Latn", tgt_lang="deu_Latn"
    )
    config = hf.M2M100Config(vocab_size=len(tokenizer) + 2, **FAIRSEQ)
    return tokenizer, config, {"forced": "deu_Latn"}


def mbart(folder, kind):
    pieces = learn(folder / "sentencepiece.bpe.model", SOURCES + TARGETS)
    vocab = [*((x, 0.0) for x in ("<s>", "<pad>", "</s>", "<unk>")), *pieces[3:]]
    is_50 = kind is hf.MBart50Tokenizer
    tokenizer = kind(vocab=pieces if is_50 else vocab, src_lang="en_XX", tgt_lang="de_DE")
    config = hf.MBartConfig(
        vocab_size=len(tokenizer), scale_embedding=True, decoder_start_token_id=2, **FAIRSEQ
    )
    return tokenizer, config, {"forced" if is_50 else "start": "de_DE"}


def bart(folder):
    learner = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learner.train_from_iterator(corpus(SOURCES + TARGETS), 300, special_tokens=specials)
    learner.save_model(str(folder))
    tokenizer = hf.BartTokenizer.from_pretrained(folder)
    return tokenizer, hf.BartConfig(vocab_size=len(tokenizer), **FAIRSEQ), {"forced": "<s>"}


def t5(folder, symbols=(), keeps_subwords=True, **changes):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    lines = [*SOURCES, *TARGETS, "translate English to German: French:"]
    pieces = learn(folder / "spiece.model", lines, user_defined_symbols=list(symbols), **ids)
    if not keeps_subwords:
        (folder / "spiece.model").unlink()
    tokenizer = hf.T5Tokenizer(vocab=pieces, extra_ids=0)
    tasks = {
        f"translation_en_to_{code}": {"prefix": f"translate English to {name}: ", "num_beams": 4}
        for code, name in {"de": "German", "fr": "French"}.items()
    }
    config = hf.T5Config(vocab_size=len(pieces) + 3, **T5, **changes)
    config.task_specific_params = None if symbols else tasks
    return tokenizer, config, {"prefix": "<2de> " if symbols else "translate English to German: "}


GATED = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1}
# Each model's builder, and how its weights are stored.
MODELS = {
    "opus": (opus, "stream", torch.float32),
    "opus-multilingual": (lambda x: opus(x, [">>deu<<", ">>nld<<"]), "zip", torch.float32),
    "opus-separate": (lambda x: opus(x, separate=True), "safetensors", torch.float32),
    "m2m100": (m2m, "stream", torch.float16),
    "nllb": (nllb, "zip", torch.float32),
    "bart": (bart, "safetensors", torch.bfloat16),
    "mbart25": (lambda x: mbart(x, hf.MBartTokenizer), "zip", torch.bfloat16),
    "mbart50": (lambda x: mbart(x, hf.MBart50Tokenizer), "shards", torch.float16),
    "t5": (lambda x: t5(x, keeps_subwords=False), "safetensors", torch.float64),
    "madlad": (lambda x: t5(x, ["<2de>", "<2fr>"], **GATED), "shards", torch.float32),
}


def save(model, folder, form):
    model.save_pretrained(folder, max_shard_size="6KB" if form == "shards" else "1GB")
    if form in ("stream", "zip"):
        (folder / "model.safetensors").unlink()
        path, is_zip = folder / "pytorch_model.bin", form == "zip"
        torch.save(model.state_dict(), path, _use_new_zipfile_serialization=is_zip)


def measure(model, tokenizer, steps, prefix="", forced=None, start=None):
    """Returns the figures, and leaves the gradients of the summed loss in the model."""
    first = tokenizer.convert_tokens_to_ids(start) if start else model.config.decoder_start_token_id
    forced = tokenizer.convert_tokens_to_ids(forced) if forced else None
    never = {model.config.pad_token_id, first} - {model.config.eos_token_id}
    model.generation_config = hf.GenerationConfig(
        decoder_start_token_id=first,
        eos_token_id=model.config.eos_token_id,
        pad_token_id=model.config.pad_token_id,
        forced_bos_token_id=forced,
        suppress_tokens=sorted(never),
        max_new_tokens=steps,
    )
    rows = []
    for source, target in zip(SOURCES, TARGETS, strict=True):
        ids, labels = tokenizer(prefix + source).input_ids, tokenizer(text_target=target).input_ids
        labels = labels[:-1] if start else labels  # mBART-25's end with the start token.
        inputs = torch.tensor([ids])
        logits = model(inputs, decoder_input_ids=torch.tensor([[first, *labels[:-1]]])).logits
        loss = torch.nn.functional.cross_entropy(logits[0], torch.tensor(labels), reduction="sum")
        loss.backward()
        greedy = model.generate(inputs)[0, 2 if forced is not None else 1 :].tolist()
        greedy = [x for x in greedy if x != model.config.eos_token_id]
        known = [x for x in greedy if x < len(tokenizer)]
        text = tokenizer.decode(known, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        rows.append(
            {"source": ids, "target": labels, "loss": loss.item(), "greedy": greedy, "text": text}
        )
    return rows


def record_small(name, build, form, dtype):
    shutil.rmtree(folder := HERE / "models" / name, ignore_errors=True)
    folder.mkdir(parents=True)
    tokenizer, config, marks = build(folder)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    if name == "madlad":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for key, weight in [*model.named_parameters(), *model.named_buffers()]:
        is_sinusoid = "embed_positions" in key and "bart" not in name
        if not is_sinusoid:
            weight.data.normal_(1 if "norm" in key and key.endswith("weight") else 0, 0.4)
    save(model.to(dtype), folder, form)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).eval()
    rows = measure(model, tokenizer, STEPS, **marks)
    gradients = {key: x.grad for key, x in model.named_parameters() if x.grad is not None}
    safetensors.torch.save_file(gradients, folder / "gradients.safetensors")
    for path in folder.glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text())) + "\n")
    return rows


def record_public(name):
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    marks = {"forced": "<s>"} if "bart" in name else {"prefix": "translate English to German: "}
    return measure(model, hf.AutoTokenizer.from_pretrained(name), 40, **marks)


if __name__ == "__main__":
    expected = {name: record_small(name, *how) for name, how in MODELS.items()}
    for name in ("google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"):
        expected[name] = record_public(name)
    lines = (f"{json.dumps(name)}: {json.dumps(rows)}" for name, rows in expected.items())
    (HERE / "transformers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
