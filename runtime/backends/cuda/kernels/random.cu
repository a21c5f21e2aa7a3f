// Keys, uniform numbers and dropout. A thread takes one element.

HELPER Key mixed(Key key, Key word) {
    key += word + 0x9E3779B97F4A7C15ull;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9ull;
    key = (key ^ key >> 27) * 0x94D049BB133111EBull;
    return key ^ key >> 31;
}

// Mixes in the first `loops` of the iterations i, j and k.
KERNEL random_key(Index count, Index *out, const Index *counter, Index seed, Index stream,
                  Index loops, Index i, Index j, Index k) {
    if (thread_index() >= count)
        return;
    const Index words[] = {seed, stream, *counter, i, j, k};
    Key key = 0;
    for (int word = 0; word < 3 + loops; word++)
        key = mixed(key, words[word]);
    *out = key >> 1;
}

KERNEL uniform(Index count, float *out, const Index *key, double low, double width) {
    Index i = thread_index();
    if (i < count)
        out[i] = uniform_at(*key, i) * (float)width + (float)low;
}

KERNEL dropout(Index count, float *out, const float *x, const float *addend, const Index *key,
               double rate, Index relu) {
    Index i = thread_index();
    if (i >= count)
        return;
    float factor = kept_at(*key, i, rate);
    float y = factor == 0.0f || (relu && x[i] < 0.0f) ? 0.0f : x[i] * factor;
    out[i] = addend ? y + addend[i] : y;
}

KERNEL relu_gradient(Index count, float *out, const float *y, const float *dy, double scale) {
    Index i = thread_index();
    if (i < count)
        out[i] = y[i] > 0.0f ? dy[i] * (float)scale : 0.0f;
}
