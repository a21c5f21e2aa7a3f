import runtime as rt


def test_merged_summaries_hold_each_value_under_its_scope():
    assert rt.summary.merge_all() is None
    x = rt.placeholder(rt.float32, [None])
    with rt.name_scope("layer"):
        rt.summary.scalar("level", rt.reduce_mean(x))
    rt.summary.histogram("values", x)
    merged = rt.Session().run(rt.summary.merge_all(), {x: [1, 1, 4]})
    mean, values = rt.Summary.FromString(merged).value
    assert (mean.tag, mean.simple_value, values.tag) == ("layer/level", 2, "values")
    histogram = values.histo
    assert (histogram.num, histogram.sum, histogram.min, histogram.bucket_limit[-1]) == (3, 6, 1, 4)
    assert (histogram.bucket[0], histogram.bucket[-1]) == (2, 1)
