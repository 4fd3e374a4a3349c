import json

import numpy as np
import pytest

from mde_core import MdeError
from mde_core.evaluation.known import MeasuredLength, Measurement, score_known
from mde_core.geometry.measuring import DepthRuler
from mde_core.io.known_lengths import KnownLength, read_known_lengths
from mde_core.io.sources.factory import open_input
from mde_core.utils.files.images import write_image

HEADER = "frame,x1,y1,x2,y2,distance_mm\n"


@pytest.fixture
def read(tmp_path):
    def rows(text):
        (tmp_path / "known.csv").write_bytes(text.encode())
        found = read_known_lengths(tmp_path / "known.csv")
        return [(e.frame, e.last_frame, e.pixels, round(e.metres, 9)) for e in found]

    return rows


@pytest.mark.parametrize(
    "text",
    [
        "frame,x1,y1,x2,y2,distance_mm,diameter_mm\n000012,10,20.5,30,40,5.5\nall,,,,,,12\n",
        "\ufeffKnown distance;;\r\n\r\nFrame no.;X1;Y1;X2;Y2;Distance (cm);Bore [mm];Note\r\n"
        "12,0;10;20,5;30;40;0,55;;a, b\r\n;;;\r\nALL;;;;;;12;\r\n",
        "# image  x1 y1   x2 y2 length diameter\n12.png 10 20.5 30 40 5.5mm # ruler\n"
        "all - - - - - 12mm",
        "diameter in mm\tdistance_m\timage\tu1\tv1\tu2\tv2\n"
        "\t0.0055\t12\t10\t20.5\t30\t40\n12\t\tall",
    ],
)
def test_a_table_is_read_as_people_type_or_save_it(read, text):
    assert read(text) == [("12", "12", ((10, 20.5), (30, 40)), 0.0055), ("all", "all", (), 0.012)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("0,1,2,3,4,5", "expected the header"),
        (HEADER, "found 0"),
        (HEADER.replace("_mm", "") + "0,1,2,3,4,5", "line 2: the distance needs a unit"),
        (HEADER + "0,1,2,3,4,0.005", "must be 0.2 to 200 mm"),
        (HEADER + "0,1,2,3,4,5,5", "the header has 6 cells, and this 7"),
        (HEADER + '0,"1,234",2,3,4,5', "thousands separator"),
        (HEADER + "0,1,2,,,5", "needs two pixels"),
        (HEADER + "0,1,2,1,2,5", "the same"),
        (HEADER + ",1,2,3,4,5", "give the frame"),
        ("frame,image,diameter_mm\n1,2,9", "two columns could be frame"),
    ],
)
def test_a_doubtful_table_is_refused(read, text, problem):
    with pytest.raises(MdeError, match=problem):
        read(text)


def test_the_standard_error_is_the_spread_of_the_factor_though_a_frames_lengths_err_alike(rng):
    known, results = KnownLength(2, "", "0", "0", (), 0.01), []
    for _ in range(300):
        lengths = [
            MeasuredLength("bench", known, [Measurement(frame, metres, 0.1 * metres, True)])
            for frame, scale in enumerate(rng.normal(0, 0.1, 4))
            for metres in 0.0125 * np.exp(scale + rng.normal(0, 0.01, 3))
        ]
        results.append(score_known(lengths, scale_factor=2))
    factors, errors, options = (
        np.array([each[key] for each in results])
        for key in ("factor", "factor_standard_error", "scale_factor")
    )
    assert factors.mean() == pytest.approx(0.8, rel=0.01)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(factors.std(), rel=0.12)
    assert options == pytest.approx(2 * factors)


@pytest.mark.slow
def test_the_factor_that_fits_removes_the_error_with_no_labels(
    sequence_folder, estimator, mde, tmp_path, capsys
):
    (folder := tmp_path / "bench").mkdir()
    item = next(iter(open_input(sequence_folder)))
    write_image(folder / "view_a.png", item.rgb)
    write_image(folder / "view_b.png", 0 * item.rgb)
    frame = estimator(item.rgb, item.calibration)
    seen = DepthRuler(frame.camera, frame.depth).distance((50, 96), (140, 96)).metres
    row = f"50,96,140,96,{700 * seen}\n"
    (folder / "known.csv").write_text(f"{HEADER}view_a.png,{row}view_b,{row}")
    out, camera = tmp_path / "out", sequence_folder / "camera.yaml"
    command = ["evaluate", folder, "--camera", camera, "--out", out, "--overwrite", "--known"]

    assert mde(*command, "known.csv", "--no-steady") is None
    assert "give --scale-factor 0.700" in capsys.readouterr().out
    known = json.loads((out / "metrics.json").read_text())["known"]
    assert (known["bias_mm"], known["answered"]) == pytest.approx((300 * seen, 0.5), rel=1e-3)
    assert "the frame has no depth" in known["lengths"][1]["reason"]
    assert "Known lengths" in (out / "report.html").read_text()

    limits = "--max", "known.mae_mm=0.01", "--max", "rejected_share=1"
    error = mde(*command, "known.csv", "--scale-factor", "0.7", *limits)
    assert "known.answered 0.5" in error
    assert "mae_mm" not in error
    scores = json.loads((out / "metrics.json").read_text())
    assert (scores["steady"], scores["scale_factor"]) == (True, 0.7)
    assert scores["known"]["scale_factor"] == pytest.approx(0.7, rel=1e-3)

    for rows, problem in ((f"7,{row}", "has no frame 7"), ("view_a,1,1,500,1,5", "outside")):
        (folder / "known.csv").write_text(HEADER + rows)
        assert problem in mde(*command, "known.csv")
