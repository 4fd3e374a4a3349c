"""Videos for tests, written by PyAV and not by the product. Each frame shows its own number."""

import shutil
from fractions import Fraction

import av
import cv2
import numpy as np

RATE = 25
TEXTURE = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 256, (96, 512, 3), np.uint8), None, 1.2
)
X264 = {"x264-params": "keyint=12:scenecut=0:bframes=2:b-adapt=0:b-pyramid=none"}
OPTIONS = {
    "libx264": X264,
    "libx265": {"x265-params": "keyint=12:scenecut=0:log-level=none:pools=none"},
    "mpeg4": {"g": "12", "bf": "2", "sc_threshold": "1000000000", "qmax": "4"},
    "mpeg2video": {"g": "12", "bf": "2", "sc_threshold": "1000000000", "qmax": "4"},
}


def numbered(number, width=96, height=64):
    """A texture that moves, under a row of eight blocks that spell the number in binary."""
    rgb = np.roll(TEXTURE, -2 * number, axis=1)[:height, :width].copy()
    rgb[:16, :64] = np.repeat(np.unpackbits(np.uint8([number])) * 255, 8)[:, None]
    return rgb


def number_in(rgb):
    return int(np.packbits(rgb[8, 4:64:8, 1] > 127)[0])


def write_video(path, codec="libx264", stamps=range(36), edit=None, prepare=None, **settings):
    """Frame i has the time stamps[i] / RATE. `edit(place, packet)` gives what is stored, if any."""
    tick = Fraction(1, RATE * settings.get("ticks", 1))
    with av.open(str(path), "w", options=settings.get("muxer")) as container:
        stream = container.add_stream(codec, RATE, settings.get("options", OPTIONS.get(codec)))
        encoder, size = stream.codec_context, settings.get("size", (96, 64))
        encoder.width, encoder.height, encoder.time_base = *size, tick
        encoder.pix_fmt = settings.get("pix_fmt", "yuvj420p" if codec == "mjpeg" else "yuv420p")
        encoder.thread_count = 1
        finish = prepare(container, stream) if prepare else None
        packets = []
        for stamp in stamps:
            picture = settings.get("picture", numbered)(round(stamp) % 256, *size)
            kind = "rgb24" if picture.ndim == 3 else "gray16le"
            frame = av.VideoFrame.from_ndarray(picture, kind)
            frame.pts, frame.time_base = round(stamp / RATE / tick), tick
            packets += stream.encode(frame)
        for place, packet in enumerate(packets + stream.encode()):
            if (stored := edit(place, packet) if edit else packet) is not None:
                container.mux(stored)
        if finish:
            finish()
    return path


def losing(*places):
    return lambda place, packet: None if place in places else packet


def damaging(victim, seed=0):
    """Overwrites the second half of a packet, nearly to its end."""

    def edit(place, packet):
        if place == victim:
            data = bytearray(bytes(packet))
            start, end = len(data) // 2, len(data) - 2
            data[start:end] = np.random.default_rng(seed).integers(1, 255, end - start, "u1").data
            packet.update(bytes(data))
        return packet

    return edit


def as_video_sequence(folder, copy, labelled):
    """A sequence with a lossless video.mp4 in place of its images, and labels for some frames."""
    frames = [cv2.imread(str(path))[..., ::-1].copy() for path in sorted(folder.glob("images/*"))]
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("images"))
    for label in copy.glob("depth/*"):
        if int(label.stem) not in labelled:
            label.unlink()
    write_video(
        copy / "video.mp4",
        "libx264rgb",
        range(len(frames)),
        picture=lambda number, *_: frames[number],
        size=frames[0].shape[1::-1],
        pix_fmt="rgb24",
        options={"qp": "0", "preset": "ultrafast"},
    )
    return copy
