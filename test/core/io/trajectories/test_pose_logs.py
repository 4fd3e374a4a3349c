from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mde_core import MdeError
from mde_core.geometry.pose import StampedPose
from mde_core.geometry.pose_buffer import HandEye
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.trajectories.feeds import PoseLog, PoseTopic
from mde_core.io.trajectories.matching import Timeline
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.io.trajectories.poses import read_poses, write_poses

COUNT = 40
TIMES = np.arange(COUNT) / 30
POSITIONS = np.array([0.06, -0.02, 0.17]) + TIMES[:, None] * (0.004, 0.002, -0.015)
TURNS = Rotation.from_quat(np.random.default_rng(0).normal(size=(COUNT, 4)))
TUM = "{t} {x} {y} {z} {qx} {qy} {qz} {qw}"
ROW = "1.5 0.01 -0.02 0.03 0 0 0.6 0.8"


def fields(row):
    """What a row's template may hold. X, Y and Z are in millimetres."""
    seconds, matrix = TIMES[row], np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = TURNS[row].as_matrix(), POSITIONS[row] * 1e3

    def joined(numbers):
        return " ".join(f"{value:.9g}" for value in numbers.ravel())

    return {
        **dict(zip("xyzXYZ", [*POSITIONS[row], *matrix[:3, 3]], strict=True)),
        **dict(zip(("qx", "qy", "qz", "qw"), TURNS[row].as_quat(), strict=True)),
        "n": row,
        "t": seconds,
        "ms": seconds * 1e3,
        "ns": 1_790_000_000 * 10**9 + round(seconds * 1e9),
        "sec": int(seconds),
        "nsec": round(seconds % 1 * 1e9),
        "date": (datetime(2026, 3, 1, 9, 59, 59) + timedelta(seconds=seconds)).isoformat(" "),
        "rows": joined(matrix),
        "columns": joined(matrix.T),
        "top": joined(matrix[:3]),
        "by_columns": joined(matrix[:3].T),
        "block": "\n".join(map(joined, matrix)),
    }


def lines(template):
    return [template.format(**fields(row)) for row in range(COUNT)]


@pytest.fixture
def read(tmp_path):
    def read(rows, name="log.csv", dropouts=True, **options):
        (tmp_path / name).write_bytes("\n".join(rows).encode())
        return read_poses(tmp_path / name, dropouts, PoseLogOptions(**options))

    return read


def assert_is_the_flight(poses, lost=()):
    seen = np.setdiff1d(np.arange(COUNT), lost)
    assert np.flatnonzero(np.isnan(poses.positions[:, 0])).tolist() == list(lost)
    np.testing.assert_allclose(poses.times - poses.times[0], TIMES, atol=2e-6)
    np.testing.assert_allclose(poses.positions[seen], POSITIONS[seen], atol=1e-8)
    assert (
        Rotation.from_quat(poses.quaternions[seen]) * TURNS[seen].inv()
    ).magnitude().max() < 1e-6


def test_poses_round_trip(tmp_path):
    write_poses(tmp_path / "poses.txt", Trajectory(TIMES, POSITIONS, TURNS.as_quat()))
    assert_is_the_flight(read_poses(tmp_path / "poses.txt"))


W_FIRST = "{t},{x},{y},{z},{qw},{qx},{qy},{qz}"
ROS = ",".join(
    f"field.pose.{part}.{axis}"
    for part, axes in (("position", "xyz"), ("orientation", "xyzw"))
    for axis in axes
)


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("\ufeff# a comment of eight words on this run\r\n\r", TUM + "  # note\r"),
        ("Run 3 of 12,,,\n,,,", TUM.replace(" ", ", ")),
        ("", TUM.replace(" ", "\t\t")),
        ("", TUM.replace(" ", "\t", 1)),
        ("Time,Tx,Ty,Tz,Q0,Qx,Qy,Qz", W_FIRST),
        ("# t x y z qw qx qy qz", W_FIRST.replace(",", " ")),
        ("#\tZeit\tx\ty\tz\tqw\tqx\tqy\tqz", W_FIRST.replace("{t}", "{ms}").replace(",", "\t")),
        ("t,x,y,z,q0,q1,q2,q3", W_FIRST),
        ("t,px,py,pz,w,x,y,z", W_FIRST),
        ("t,x,y,z,w,qx,qy,qz", W_FIRST),
        ('"stamp","PosX","PosY","PosZ","RotW","RotX","RotY","RotZ"', W_FIRST),
        ("time,x_pos,y_pos,z_pos,w_quat,x_quat,y_quat,z_quat", W_FIRST),
        ("qz,z_mm,qw,time_ms,qx,x_mm,qy,y_mm", "{qz},{Z},{qw},{ms},{qx},{X},{qy},{Y}"),
        ("t (ms) x (mm) y (mm) z (mm) qx qy qz qw", "{ms} {X} {Y} {Z} {qx} {qy} {qz} {qw}"),
        ("t;x;y;z;qx;qy;qz;qw\nms;mm;mm;mm;;;;", "{ms};{X};{Y};{Z};{qx};{qy};{qz};{qw}"),
        ("", "{ms} {X} {Y} {Z} {qx} {qy} {qz} {qw}"),
        ("", TUM.replace("{t}", "{ns}")),
        ("time,x,y,z,qw,qx,qy,qz", W_FIRST.replace("{t}", "{date}")),
        (
            "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], "
            "q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1]",
            W_FIRST.replace("{t}", "{ns}") + ",1,2,3",
        ),
        (
            f"%time,field.header.seq,field.header.stamp,field.header.frame_id,{ROS}",
            "{n},{n},{ns},world,{x},{y},{z},{qx},{qy},{qz},{qw}",
        ),
        ("", "{sec},{nsec},world,{x},{y},{z},{qx},{qy},{qz},{qw}"),
        ("sec,nanosec,x,y,z,qw,qx,qy,qz", W_FIRST.replace("{t}", "{sec},{nsec}")),
        ("", "{rows}"),
        ("", "{columns}"),
        ("", "{t} {top}"),
        ("", "{t}\n{block}\n"),
        ("", "{block}"),
        ("time " + " ".join(f"m{i}{j}" for i in range(4) for j in range(4)), "{t} {rows}"),
        ("r11 r21 r31 r12 r22 r32 r13 r23 r33 tx ty tz", "{by_columns}"),
    ],
)
def test_logs_as_trackers_write_them(read, header, template):
    assert_is_the_flight(read([header, *lines(template)]))


@pytest.mark.parametrize("delimiter", [";", " ", "\t"])
def test_decimal_commas(read, delimiter):
    assert_is_the_flight(read(row.replace(".", ",") for row in lines(TUM.replace(" ", delimiter))))


@pytest.mark.parametrize("row", [0, 17, COUNT - 1])
@pytest.mark.parametrize(
    "dropout",
    [
        ",".join(["#N/A"] * 8),
        "{t}" + ",#DIV/0!" * 7,
        "{t}" + ",-3.697314E28" * 7,
        "{t}" + "," * 7,
        "{t}" + ",0" * 7,
        "{t},{x},nan,{z},{qx},{qy},{qz},{qw}",
    ],
)
def test_a_dropout_keeps_its_row(read, row, dropout):
    rows = lines(TUM.replace(" ", ","))
    rows[row] = dropout.format(**fields(row))
    assert_is_the_flight(read(rows), [row])
    with pytest.raises(MdeError, match=f"line {row + 1}: a value is missing"):
        read(rows, dropouts=False)


def test_ndis_tools_are_chosen_by_name(read):
    names = "Frame,Time [sec],State,Q0,Qx,Qy,Qz,Tx,Ty,Tz,Error,Markers,State,Tx,Ty,Tz"
    rows = lines(
        "2,Port 1,{n},{t},OK,1,0,0,0,5,5,5,0.1,1,OK,9,9,9,"
        "Port 2,{n},{t},OK,{qw},{qx},{qy},{qz},{X},{Y},{Z},0.1,1,Missing,8,8,8"
    )
    rows[5] = rows[5].replace(f"2,5,{TIMES[5]},OK", f"2,5,{TIMES[5]},Too Few Markers")
    rows.insert(0, f"Tools,Port 1: Table,{names},Port 2: Scope,{names}")
    with pytest.raises(MdeError, match="--pose-tool one of: Port 1: Table, Port 2: Scope"):
        read(rows)
    assert_is_the_flight(read(rows, tool="scope"), [5])


def test_tools_may_take_turns_in_the_rows(read):
    rows = ["tool,t,x,y,z,qw,qx,qy,qz", *lines("table,{t},0,0,0,1,0,0,0\nscope," + W_FIRST)]
    with pytest.raises(MdeError, match="one of: table, scope"):
        read(rows)
    assert_is_the_flight(read(rows, tool="scope"))


@pytest.mark.parametrize(
    ("header", "stamp"),
    [("", "{sec},{nsec}"), (f"field.header.stamp,field.header.frame_id,{ROS}", "{ns}")],
)
def test_a_log_keeps_its_frame_id_and_may_not_change_it(read, header, stamp):
    rows = [header, *lines(stamp + ",base,{x},{y},{z},{qx},{qy},{qz},{qw}")]
    assert read(rows).parent_frame == "base"
    rows[20] = rows[20].replace("base", "map")
    with pytest.raises(MdeError, match="line 21: the frame id changes from 'base' to 'map'"):
        read(rows)


def test_a_plus_sequence(read):
    frame = (
        "Seq_Frame{n:04d}_ScopeToTrackerTransform = {rows}\n"
        "Seq_Frame{n:04d}_ScopeToTrackerTransformStatus = OK\n"
        "Seq_Frame{n:04d}_TableToTrackerTransform = 1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1\n"
        "Seq_Frame{n:04d}_Timestamp = {t}"
    )
    rows = ["ObjectType = Image", *lines(frame), "ElementDataFile = LOCAL", "\0\xff" * 9]
    rows[8] = rows[8].replace("OK", "INVALID")
    with pytest.raises(MdeError, match="--pose-tool one of: ScopeToTracker, TableToTracker"):
        read(rows, "a.igs.mha")
    assert_is_the_flight(read(rows, "a.igs.mha", tool="Scope"), [7])


@pytest.mark.parametrize(
    ("rows", "option", "value"),
    [
        (lines("{t} {qw} {qx} {qy} {qz} {X} {Y} {Z}"), "columns", "time qw qx qy qz tx ty tz"),
        (lines("{n} " + TUM), "columns", "- time x y z qx qy qz qw"),
        (["t,x,y,z,q1,q2,q3,q4", *lines(W_FIRST)], "columns", "t,x,y,z,qw,qx,qy,qz"),
        (lines("{by_columns}"), "columns", "r11 r21 r31 r12 r22 r32 r13 r23 r33 tx ty tz"),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(read, rows, option, value):
    with pytest.raises(MdeError, match=f"--pose-{option}"):
        read(rows)
    assert_is_the_flight(read(rows, **{option: value}))


def test_units_that_cannot_be_told_are_asked_for(read):
    rows = ["0 300 0 0 0 0 0 1", "1000 300.1 0 0 0 0 0 1"]
    with pytest.raises(MdeError, match="--pose-time-unit"):
        read(rows)
    with pytest.raises(MdeError, match="--pose-unit"):
        read(rows, time_unit="ms")
    poses = read(rows, time_unit="ms", unit="mm")
    assert (poses.times[1], poses.positions[0, 0]) == (1, 0.3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no poses"),
        (f"{ROW}\n1 2 3", "line 2: expected 8"),
        (ROW.replace("0.8", "8"), "unit quaternion"),
        (f"{ROW}\n{ROW.replace('0.01', 'O.01')}", "line 2: 'O.01' is not a number"),
        ("t x y z roll pitch yaw\n0 1 2 3 4 5 6", "--pose-columns"),
        ("1 0 0 0.1 0 -1 0 0 0 0 1 0 0 0 0 1", "line 1: .*mirrored"),
        ("2 0 0 0.1 0 2 0 0 0 0 2 0 0 0 0 1", "scaled"),
    ],
)
def test_bad_logs_name_the_cause(read, text, cause):
    with pytest.raises(MdeError, match=cause):
        read([text])


@pytest.fixture
def matched(tmp_path):
    """Each frame's x, from a log in which x is the row's number in millimetres."""

    def matched(times, frames, match=None):
        rows = [f"{seconds} {row / 1e3} 0 0 0 0 0 1" for row, seconds in enumerate(times)]
        (tmp_path / "log.txt").write_text("\n".join(rows))
        log = PoseLog(tmp_path / "log.txt", frames, HandEye(), PoseLogOptions(match=match))
        poses = [log.tracking(number).pose for number in range(frames.count)]
        return np.array([np.nan if pose is None else pose[0, 3] * 1e3 for pose in poses])

    return matched


VIDEO, NUMBERS, EPOCH = Timeline(COUNT, TIMES), np.arange(COUNT), 1.79e9


def test_timestamps_beat_equal_counts(matched):
    assert matched(2 * TIMES, VIDEO) == pytest.approx(NUMBERS / 2)
    late = matched(TIMES + 0.5, VIDEO)
    assert np.isnan(late[:15]).all()
    assert late[15:] == pytest.approx(NUMBERS[:25])
    assert matched(2 * TIMES, VIDEO, "row") == pytest.approx(NUMBERS)


def test_rows_stand_for_frames_where_another_clock_keeps_their_pace(matched):
    assert matched(EPOCH + TIMES, VIDEO) == pytest.approx(NUMBERS)
    assert matched(NUMBERS, VIDEO) == pytest.approx(NUMBERS)
    with pytest.raises(MdeError, match="--pose-match"):
        matched(EPOCH + 2 * TIMES, VIDEO)
    assert matched(EPOCH + 2 * TIMES, VIDEO, "start") == pytest.approx(NUMBERS / 2, abs=1e-4)


@pytest.mark.parametrize("start", [0, EPOCH])
def test_frames_after_lost_ones_keep_their_own_poses(matched, start):
    frames, kept = Timeline(COUNT, TIMES, [10, 11]), np.delete(NUMBERS, [10, 11])
    assert matched(start + TIMES, frames) == pytest.approx(NUMBERS)
    assert matched(start + TIMES[kept], frames)[kept] == pytest.approx(NUMBERS[:-2])


@pytest.mark.parametrize("wild", [[0], [7], [7, 8], [COUNT - 1]])
def test_a_far_future_stamp_or_a_loop_in_a_bag_loses_no_other_pose(matched, wild):
    stamps = EPOCH + np.tile(TIMES, 2)
    stamps[wild] += 1e6
    expected = np.tile(NUMBERS, 2).astype(float)
    expected[wild] = np.nan
    found = matched(EPOCH + TIMES, Timeline(2 * COUNT, stamps, is_stamped=True))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_wild_time_in_the_log_loses_no_pose(matched):
    times = TIMES.copy()
    times[[9, 20]] = 500, 0
    assert matched(times, VIDEO) == pytest.approx(NUMBERS)
    with pytest.raises(MdeError, match="must increase"):
        matched(np.tile(TIMES, 2), VIDEO)


def test_a_wild_stamp_costs_no_other_pose():
    times = [1.0, 1.1, 0.0, 1.3, 100.0, 100.1, 1.5, 1.6]
    feed = PoseTopic(
        ((StampedPose(time, (time, 0, 0), (0, 0, 0, 1)), 0.0) for time in times), HandEye()
    )
    assert [feed.at(time).pose[0, 3] for time in (1.2, 1.4, 1.6)] == pytest.approx([1.2, 1.4, 1.6])


def test_optitracks_header_of_several_lines_is_read(read):
    head = [
        "Format Version,1.23,Rotation Type,Quaternion,Length Units,Millimeters",
        ",Name" + ",scope" * 7,
        "," + ",Rotation" * 4 + ",Position" * 3 + ",Mean Marker Error",
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z,",
    ]
    assert_is_the_flight(read(head + lines("{n},{t},{qx},{qy},{qz},{qw},{X},{Y},{Z},0.2")))


@pytest.mark.parametrize(
    ("head", "per_metre"),
    [("# positions are in cm", 100), ("t x[\N{MICRO SIGN}m] y[um] z[um] qx qy qz qw", 1e6)],
)
def test_a_unit_that_could_not_be_inferred_is_read(read, head, per_metre):
    table = np.column_stack([TIMES, POSITIONS * per_metre, TURNS.as_quat()])
    assert_is_the_flight(read([head, *(" ".join(map(str, row)) for row in table)]))


def test_the_identity_is_a_dropout_only_far_from_the_other_rows(read):
    rows = lines(TUM)
    rows[7:9] = [f"{TIMES[row]} 0 0 0 0 0 0 1" for row in (7, 8)]
    assert_is_the_flight(read(rows), lost=[7, 8])
    assert not np.isnan(read([f"{n / 30} {n / 1e3} 0 0 0 0 0 1" for n in range(9)]).positions).any()


def test_w_first_with_no_header_is_refused(read):
    angles = np.linspace(0, 2, 120)
    turns = TURNS[0] * Rotation.from_euler("XZ", np.column_stack([angles, np.sin(3 * angles)]))
    positions = np.cumsum(turns.apply([0, 0, 5e-4]), axis=0)

    def rows(shift):
        table = np.column_stack(
            [angles, positions, np.roll((turns * TURNS[1]).as_quat(), shift, 1)]
        )
        return [" ".join(map(str, row)) for row in table]

    np.testing.assert_allclose(read(rows(0)).positions, positions)
    for refused in (rows(1), ["# time, position, quaternion (wxyz)", *rows(1)[:5]]):
        with pytest.raises(MdeError, match="with w; name the columns with --pose-columns"):
            read(refused)
    assert len(read(rows(1), columns="t x y z qw qx qy qz")) == 120
