import cv2
import numpy as np
import pytest
from factories import LENSES, make_camera

from mde_core import Camera, FieldOfView, MdeError
from mde_core.geometry.lens import Lens
from mde_core.utils.arrays import normalized, pixel_grid
from mde_core.utils.errors import CalibrationError

YAML = """\
image_width: 320
image_height: 240
camera_matrix:
  rows: 3
  cols: 3
  data: [200., 0, 160, 0, 201, 120, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.2, 5e-2, 0, 0, 0]
"""
EXPECTED = Camera(320, 240, 200, 201, 160, 120, Lens("plumb_bob", (-0.2, 0.05, 0, 0, 0)))


def load(tmp_path, text):
    path = tmp_path / "camera.yaml"
    path.write_bytes(text.encode())
    return Camera.from_yaml(path)


@pytest.mark.parametrize("lens", LENSES)
def test_projection_matches_opencv(lens, rng):
    camera = make_camera(lens)
    points = np.column_stack([rng.uniform(-0.8, 0.8, (500, 2)), np.ones(500)])
    project = cv2.fisheye.projectPoints if lens == "equidistant" else cv2.projectPoints
    zero = np.zeros(3)
    expected = project(points[None], zero, zero, camera.matrix, np.array(camera.lens.coefficients))
    np.testing.assert_allclose(camera.project(points), expected[0].reshape(-1, 2), atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_unproject_inverts_project_for_random_lenses(seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        lens = Lens("equidistant", tuple(rng.normal(0, [0.04, 0.01, 0.002, 0.0005])))
    else:
        lens = Lens("plumb_bob", tuple(rng.normal(0, [0.08, 0.02, 0.003, 0.003, 0.002])))
    camera = Camera(640, 480, 400, 410, 322, 236, lens, skew=rng.normal())
    rays = normalized(np.column_stack([rng.uniform(-0.6, 0.6, (300, 2)), np.ones(300)]))
    np.testing.assert_allclose(camera.unproject(camera.project(rays)), rays, atol=2e-5)


def test_a_folded_polynomial_gives_nan_not_a_wrong_ray():
    # The radius r (1 - 0.3 r^2) peaks at 0.703.
    camera = Camera(400, 400, 200, 200, 200, 200, Lens("plumb_bob", (-0.3, 0, 0, 0, 0)))
    assert np.isfinite(camera.unproject(np.array([200 + 0.69 * 200, 200]))).all()
    assert np.isnan(camera.unproject(np.array([200 + 0.72 * 200, 200]))).all()
    assert np.isnan(camera.project(np.array([1.5, 0, 1]))).all()


def test_a_rescaled_calibration_sees_the_same_rays():
    camera = make_camera()
    doubled = camera.for_frame(640, 480)
    np.testing.assert_allclose(doubled.unproject(pixel_grid(320, 240) * 2 + 0.5), camera.rays())


def test_another_aspect_is_refused_with_both_sizes():
    with pytest.raises(MdeError, match=r"320x240.*640x360"):
        make_camera().for_frame(640, 360)


@pytest.mark.parametrize("lens", LENSES)
def test_yaml_round_trip(lens, tmp_path):
    make_camera(lens).to_yaml(tmp_path / "camera.yaml")
    assert Camera.from_yaml(tmp_path / "camera.yaml") == make_camera(lens)


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + YAML.replace("camera_matrix:", "camera_matrix: !!opencv-matrix"),
        YAML.replace("distortion_model: plumb_bob\n", ""),
        YAML.replace("plumb_bob", "Plumb_Bob  # from the tool"),
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    assert load(tmp_path, text) == EXPECTED


def test_fourteen_coefficients_labelled_plumb_bob_are_rational(tmp_path):
    camera = load(tmp_path, YAML.replace("5e-2, 0, 0, 0", "2, 0, 0, 3, 4, 5, 6" + ", 0" * 6))
    assert camera.lens == Lens("rational_polynomial", (-0.2, 2, 0, 0, 3, 4, 5, 6))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("5e-2, 0, 0, 0", "5e-2, 0, 0", "equidistant.*plumb_bob"),
        ("5e-2, 0, 0, 0", "0" + ", 0" * 11 + ", 1", "thin-prism"),
        ("200., 0, 160, 0, 201, 120, 0, 0, 1", "0, 0, 0, 0, 0, 0, 0, 0, 0", "uncalibrated"),
        ("200., 0, 160, 0, 201, 120, 0, 0, 1", "200, 0, 0, 0, 201, 0, 160, 120, 1", "by rows"),
        ("200.,", "200,5,", "10 numbers"),
        ("200.", "nan", "finite"),
        ("plumb_bob", "double_sphere", "unknown distortion model"),
        ("image_width: 320\n", "", "image_width"),
        ("image_width: 320\n", "image_width: 320\nimage_width: 640\n", "set twice"),
        ("  rows", "\trows", "not valid YAML"),
    ],
)
def test_unusable_files_name_the_cause(old, new, cause, tmp_path):
    with pytest.raises(MdeError, match=cause):
        load(tmp_path, YAML.replace(old, new))


def test_field_of_view_spans_the_given_width():
    camera = FieldOfView(100).camera(640, 400, (319.5, 199.5), 380)
    rim = camera.unproject(np.array([319.5 + 190, 199.5]))
    assert np.degrees(np.arccos(rim[2])) == pytest.approx(50)


def test_numbers_as_people_type_them(tmp_path):
    text = """
image_width: 64.0
image_height: 48
camera_matrix: {rows: 3, cols: 3, data: [50 0 32  0 50 24  0 0 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.25, 0.07, 0.01, 0, 0]}
"""
    (path := tmp_path / "camera.yaml").write_text(text)
    lens = Lens("plumb_bob", (-0.25, 0.07, 0.01, 0, 0))
    assert Camera.from_yaml(path) == Camera(64, 48, 50, 50, 32, 24, lens)
    path.write_text(text.replace("0.", "0,"))
    with pytest.raises(CalibrationError, match="decimal comma"):
        Camera.from_yaml(path)
