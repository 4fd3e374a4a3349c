"""Times the node's own work on a frame: all but the network, and the sending of its messages."""

import argparse
import time
from types import SimpleNamespace

import numpy as np
from std_msgs.msg import Header

from mde_core import DepthEstimator
from mde_core.cli import benchmark, options
from mde_core.io.messages import fields
from mde_core.io.messages.images import decode_image
from mde_core.pipeline.outputs.topics import status
from mde_core.pipeline.pipeline import FrameResult
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import load_backend
from mde_core.utils.arrays import Array
from mde_core.utils.memory import reuse_freed_memory
from mde_ros.messages import to_message
from mde_ros.outputs import TOPICS, Outputs
from mde_ros.parameters import Settings


class Timed:
    """The network still runs between the node's steps, and pushes their data out of the caches."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.card, self.seconds = backend, backend.card, 0.0

    def __call__(self, image: Array, rays: Array) -> tuple[Array, ...]:
        start = time.perf_counter()
        outputs = self._backend(image, rays)
        self.seconds = time.perf_counter() - start
        return outputs


def outputs_without_dds(subscribed: list[str]) -> Outputs:
    def publisher(kind: type, topic: str, history: int) -> SimpleNamespace:
        count = subscribed.count(topic)
        return SimpleNamespace(get_subscription_count=lambda: count, publish=lambda message: None)

    return Outputs(SimpleNamespace(create_lifecycle_publisher=publisher))


def own_work(backend: Timed, subscribed: list[str], args: argparse.Namespace) -> Array:
    estimator, outputs = DepthEstimator(backend), outputs_without_dds(subscribed)
    camera, settings = benchmark.served_camera(backend.card, *args.size), Settings()
    messages = [to_message(Header(), fields.image(rgb)) for rgb in benchmark.frames(args)]
    times = []
    for index in range(1 + args.count):
        message, start = messages[index % len(messages)], time.perf_counter()
        frame = estimator(decode_image(message), camera)
        outputs.publish(message.header, frame, settings.style())
        outputs.publish_status(
            message.header, status(FrameResult("answered", frame, latency_ms=0.0))
        )
        times.append(time.perf_counter() - start - backend.seconds)
    return 1e3 * np.percentile(times[1:], [50, 95])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_model(parser)
    parser.add_argument("--size", type=options.frame_size, default=(1920, 1080))
    parser.add_argument("--border", choices=("none", "round"), default="none")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    reuse_freed_memory()
    backend = Timed(load_backend(args.model, args.backend))
    for name, topics in (("depth", ["depth"]), ("every output", list(TOPICS))):
        median, slow = own_work(backend, topics, args)
        print(f"{name}: {median:.1f} ms median, {slow:.1f} ms at the 95th percentile")


if __name__ == "__main__":
    main()
