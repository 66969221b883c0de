"""Prometheus metrics. No label holds anything that a user typed."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 2)


class Telemetry:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.frames = Counter("cortimap_frames", "Frames taken from the source.", registry=registry)
        self.maps = Counter("cortimap_maps", "Live maps made.", registry=registry)
        self.uploads = Counter("cortimap_uploads", "Uploads classified.", registry=registry)
        self.latency = Histogram(
            "cortimap_latency_seconds",
            "From a frame's arrival to its map.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )

    def watch(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"cortimap_{name}", meaning, registry=self.registry).set_function(read)
