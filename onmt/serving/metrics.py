"""What Prometheus is told."""

import prometheus_client as prometheus


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "onmt_requests", "Finished requests.", ["protocol", "code"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "onmt_translation_seconds",
            "From a request's sentences to their translations.",
            registry=registry,
        )
        self.batches = prometheus.Histogram(
            "onmt_batch_sentences",
            "Sentences in a batch.",
            buckets=[2**i for i in range(9)],
            registry=registry,
        )
        self.tokens = prometheus.Counter(
            "onmt_output_tokens", "Of best translations.", registry=registry
        )
        self.queued = prometheus.Gauge("onmt_queued_sentences", "Waiting now.", registry=registry)
        self.version = prometheus.Gauge("onmt_model_version", "Being served.", registry=registry)

    def text(self) -> bytes:
        return prometheus.generate_latest(self.registry)
