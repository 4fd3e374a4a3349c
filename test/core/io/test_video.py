import errno
import os
import pickle

import av
import numpy as np
import pytest
from videos import RATE, damaging, losing, number_in, numbered, write_video

from mde_core import MdeError
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.video.container import VideoWriter
from mde_core.io.video.index import ANY_METADATA
from mde_core.io.video.timestamps import FrameTimes

KINDS = [("libx264", "mp4"), ("libx264", "avi"), ("mpeg4", "mp4"), ("mpeg2video", "ts")]


def read(path):
    source = open_input(path)
    return source, {frame.number: frame for frame in source}


def assert_true_to_their_numbers(frames):
    for number, frame in frames.items():
        assert (number_in(frame.rgb), frame.name) == (number, f"{number:06d}")
        assert frame.seconds == pytest.approx(number / RATE, abs=1e-3)


def long_audio(container, _):
    stream = container.add_stream("pcm_s16le", 8000, layout="mono")
    silence = av.AudioFrame.from_ndarray(np.zeros((1, 40000), np.int16), "s16", "mono")
    silence.sample_rate, silence.pts = 8000, 0
    return lambda: container.mux(stream.encode(silence))


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [*KINDS, ("libx264", "h264"), ("libx265", "mkv"), ("mpeg2video", "mxf"), ("mjpeg", "avi")],
)
def test_a_whole_video_is_read_in_order(tmp_path, codec, suffix):
    source, frames = read(write_video(tmp_path / f"a.{suffix}", codec))
    assert (source.count, len(frames), source.problems()) == (36, 36, [])
    assert_true_to_their_numbers(frames)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("late.mkv", {"stamps": range(2560, 2596)}),
        ("audio.mkv", {"prepare": long_audio}),
        ("trimmed.mp4", {"stamps": range(-5, 36)}),
        ("interlaced.ts", {"options": {"x264-params": "interlaced=1"}}),
        ("deep.mkv", {"pix_fmt": "yuv420p10le"}),
        (os.fsdecode(b"M\xfcller.mp4"), {}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_recorders_and_editors_leave_is_whole(tmp_path, name, settings):
    source, frames = read(write_video(tmp_path / name, **settings))
    assert (source.count, len(frames), source.problems()) == (36, 36, [])
    assert_true_to_their_numbers(frames)


def test_a_rotation_flag_and_a_latin_1_title_change_nothing(tmp_path):
    def entitle(container, _):
        container.metadata["title"] = "Muller"

    plain = read(path := write_video(tmp_path / "a.mp4", prepare=entitle))[1]
    data = bytearray(path.read_bytes().replace(b"Muller", b"M\xfcller"))
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    path.write_bytes(data)
    with av.open(str(path), **ANY_METADATA) as container:
        assert next(container.decode(video=0)).rotation
    np.testing.assert_array_equal(read(path)[1][7].rgb, plain[7].rgb)


@pytest.mark.parametrize(("codec", "suffix"), [*KINDS[::2], ("libx265", "ts"), ("mjpeg", "avi")])
def test_frames_that_the_recorder_dropped_harm_no_other(tmp_path, codec, suffix):
    kept = [number for number in range(40) if number not in (15, 16)]
    source, frames = read(write_video(tmp_path / f"a.{suffix}", codec, kept))
    assert (list(frames), source.lost, source.unreadable) == (kept, [15, 16], 2)
    assert "000015 and the next 1: lost" in source.problems()[0]
    assert_true_to_their_numbers(frames)


@pytest.mark.parametrize(("codec", "suffix"), [*KINDS, ("mjpeg", "avi")])
@pytest.mark.parametrize("fault", [losing, damaging])
def test_no_frame_that_a_bad_packet_changes_comes_out(tmp_path, codec, suffix, fault):
    clean = read(path := write_video(tmp_path / f"a.{suffix}", codec))[1]
    for place in range(12, 18):
        source, frames = read(write_video(path, codec, edit=fault(place)))
        assert 0 < source.unreadable == 36 - len(frames) <= 16
        for number, frame in frames.items():
            np.testing.assert_array_equal(frame.rgb, clean[number].rgb)


def test_a_lost_sector_in_vp9_is_damage(tmp_path):
    options = {"g": "12", "deadline": "realtime", "cpu-used": "8"}
    path = write_video(tmp_path / "a.webm", "libvpx-vp9", options=options)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][12] + 200
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(512) + data[start + 512 :])
    assert list(read(path)[1]) == [*range(12), *range(24, 36)]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_block_of_zeros_is_damage(tmp_path, codec):
    def zeroing(place, packet):
        data = bytes(packet)
        if packet.is_keyframe and 0 < place < 15:
            packet.update(data[:-140] + bytes(100) + b"\x55" * 40)
        return packet

    frames = read(write_video(tmp_path / "a.mp4", codec, edit=zeroing))[1]
    assert set(frames) >= {0, 5, 24, 35}
    assert set(frames).isdisjoint(range(12, 24))


def test_a_lost_reference_shows_with_no_second_keyframe(tmp_path):
    options = {"x264-params": "bframes=0:scenecut=0:cqm=jvt"}
    path = write_video(tmp_path / "a.mp4", stamps=range(80), edit=losing(70), options=options)
    assert list(read(path)[1]) == list(range(70))


def test_frames_after_a_hole_in_an_avi_keep_their_numbers_and_poses(tmp_path):
    with av.open(str(path := write_video(tmp_path / "a.avi", "mjpeg"))) as container:
        places = [packet.pos for packet in container.demux()]
    data = bytearray(path.read_bytes())
    data[places[13] - 8 : places[17] - 8] = bytes(places[17] - places[13])
    path.write_bytes(data)
    (log := tmp_path / "poses.txt").write_text(
        "".join(f"{n / RATE} {n / 1000} 0 0 0 0 0 1\n" for n in range(36))
    )
    frames = {frame.number: frame for frame in open_input(path, ReaderOptions(poses=str(log)))}
    assert list(frames) == [*range(13), *range(17, 36)]
    assert_true_to_their_numbers(frames)
    assert [round(frame.tracking.pose[0, 3] * 1000) for frame in frames.values()] == list(frames)


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_joined_recordings_keep_their_sizes(tmp_path, codec):
    parts = [write_video(tmp_path / f"{n}.ts", codec, size=(n, 64)) for n in (96, 128)]
    (path := tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = read(path)[1].values()
    assert [frame.rgb.shape[1] for frame in frames] == [96] * 36 + [128] * 36
    assert [number_in(frame.rgb) for frame in frames] == [*range(36)] * 2
    assert [frame.number for frame in frames if frame.restarts] == [36]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_cut_file_is_an_error(tmp_path, suffix):
    muxer = {"movflags": "faststart"} if suffix == "mp4" else None
    path = write_video(tmp_path / f"a.{suffix}", muxer=muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MdeError, match="is damaged: its picture ends at"):
        read(path)


def test_twelve_bits_in_a_sixteen_bit_video_keep_their_brightness(tmp_path):
    def picture(*place):
        return numbered(*place)[..., 1].astype(np.uint16) << 4

    path = write_video(tmp_path / "a.mkv", "ffv1", range(3), pix_fmt="gray16le", picture=picture)
    np.testing.assert_array_equal(read(path)[1][2].rgb[..., 0], numbered(2)[..., 1])


def numbers_of(stamps):
    return FrameTimes.of(np.array(stamps), np.ones(len(stamps), bool), 1 / 30).numbers.tolist()


def test_losses_are_found_through_jitter_and_a_coarse_clock(rng):
    for _ in range(50):
        kept = np.delete(np.arange(600), [*rng.integers(1, 599, 9), *range(300, 420)])
        stamps = (kept + rng.uniform(-0.1, 0.1, len(kept))) / 29.97
        assert numbers_of(stamps.round(3)) == kept.tolist()


@pytest.mark.parametrize(
    "steps",
    [
        [1] * 20 + [2] * 12,
        [1] * 9 + [2.7, 0.15, 0.15] + [1] * 9,
        [1] * 9 + [10**5] + [1] * 9,
        [1] * 9 + [10**5, 2 - 10**5] + [1] * 9,
        [1] * 9 + [0, 2] + [1] * 9,
        [1, 1.5, 0.6, 2.4, 1.4, 0.5, 1, 1.6] * 4,
    ],
    ids=["slower", "late", "pause", "wild", "repeated", "variable"],
)
def test_an_uneven_clock_is_no_loss(steps):
    assert numbers_of(np.cumsum([0, *steps]) / 30) == list(range(len(steps) + 1))


def test_writing_reports_a_full_disk(tmp_path):
    (tmp_path / "a.mp4").symlink_to("/dev/full")
    writer = VideoWriter(tmp_path / "a.mp4", 29.97)

    def write():
        writer.write(numbered(0))
        writer.close()

    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        write()


@pytest.mark.parametrize(("codec", "suffix"), [*KINDS, ("libx265", "mkv"), ("mpeg4", "avi")])
@pytest.mark.parametrize("edit", [None, losing(40), damaging(40)], ids=["whole", "lost", "damaged"])
def test_any_part_of_a_video_reads_as_in_a_whole_pass(tmp_path, codec, suffix, edit):
    source, whole = read(write_video(tmp_path / f"a.{suffix}", codec, range(72), edit))
    for start in (0, 34, 39, 47, 49, 59, 66):
        part = pickle.loads(pickle.dumps(source.select(numbers := range(start, start + 6, 2))))
        frames, expected = list(part.read_all()), [whole[n] for n in numbers if n in whole]
        assert [(f.name, f.seconds) for f in frames] == [(f.name, f.seconds) for f in expected]
        np.testing.assert_array_equal([f.rgb for f in frames], [f.rgb for f in expected])
    assert number_in(source.read(65).rgb) == 65


@pytest.mark.parametrize("first_lost", range(14, 20))
def test_a_program_stream_gives_no_frame_beside_a_gap_anothers_number(tmp_path, first_lost):
    kept = [number for number in range(48) if not 0 <= number - first_lost < 3]
    options = {"g": "12", "bf": "2", "qmin": "12", "sc_threshold": "1000000000"}
    frames = read(write_video(tmp_path / "a.mpg", "mpeg2video", kept, options=options))[1]
    assert len(frames) >= 24
    assert_true_to_their_numbers(frames)


@pytest.mark.parametrize("suffix", ["ts", "m2ts"])
def test_a_cut_transport_stream_is_reported(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}")
    assert not read(path)[0].problems()
    path.write_bytes(path.read_bytes()[:10_001])
    source, frames = read(path)
    assert "cut short" in source.problems()[0]
    assert_true_to_their_numbers(frames)


@pytest.mark.parametrize("codec", ["mpeg4", "libvpx-vp9"])
def test_a_packet_lost_far_from_a_keyframe_spoils_no_frame_that_comes_out(tmp_path, codec):
    options = {"g": "250", "sc_threshold": "1000000000", "deadline": "realtime", "cpu-used": "8"}
    path = write_video(tmp_path / "a.mkv", codec, range(80), losing(30), options=options)
    assert list(read(path)[1]) == list(range(30))


def test_an_avi_that_was_written_to_a_pipe_is_whole(tmp_path):
    data = bytearray((path := write_video(tmp_path / "a.avi", "mjpeg")).read_bytes())
    length = data.index(b"strh") + 40
    data[length : length + 4] = (2**30).to_bytes(4, "little")
    path.write_bytes(data)
    assert len(read(path)[1]) == 36


@pytest.mark.parametrize("dropped", [(5, 18, 19, 30), (1, 2, 3)], ids=["throughout", "late"])
def test_an_avi_with_no_whole_group_keeps_its_frames(tmp_path, dropped):
    kept = [number for number in range(40) if number not in dropped]
    options = {"g": "250" if 1 in dropped else "12", "sc_threshold": "1000000000"}
    assert list(read(write_video(tmp_path / "a.avi", "mpeg4", kept, options=options))[1]) == kept
