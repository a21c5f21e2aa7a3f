"""Writes a stand-in for speech, as Kaldi archives and transcripts, to the working directory.

Each of eight letters has a spectrum, which lasts for four to eight frames, under noise.
"""

import numpy as np

LETTERS = "abcdefgh"
rng = np.random.default_rng(1)
spectra = rng.normal(size=(len(LETTERS), 16))

for part, count in {"train": 5000, "test": 200}.items():
    with open(f"{part}.ark", "w") as archive, open(f"{part}.transcripts", "w") as transcripts:
        for key in range(count):
            # No letter follows itself, which would sound like one long one.
            word = rng.integers(1, len(LETTERS), rng.integers(3, 8)).cumsum() % len(LETTERS)
            frames = spectra[word.repeat(rng.integers(4, 9, len(word)))]
            print(key, *(LETTERS[i] for i in word), file=transcripts)
            print(key, "[", file=archive)
            np.savetxt(archive, rng.normal(frames, 0.5), "%.2f")
            print("]", file=archive)
