from table_formats import Result, write_tables

from mde_core.evaluation.metrics import Scores
from mde_core.train.methods.probe import Probed


def test_the_table_gives_spread_and_names_what_was_not_run(tmp_path):
    seeds = [
        (Scores(d1, absrel=0.2, rmse_mm=4, answered=1), Scores(0.5, absrel=0.3, rmse_mm=6))
        for d1 in (0.6, 0.7, 0.8)
    ]
    results = [Result("Proposed", "DINOv2", seeds), Result("Zero-shot", "none", [])]
    *_, proposed, missing = write_tables(results, tmp_path / "table").splitlines()
    assert proposed.startswith("| Proposed | DINOv2 | 3 | 0.700 ± 0.100 | 0.200 ± 0.000 | 4.00 ± ")
    assert missing.count("not run") == 6
    assert r"0.700 $\pm$ 0.100 &" in (tmp_path / "table.tex").read_text()
    last = (tmp_path / "table.csv").read_text().splitlines()[-1]
    assert last.startswith("Proposed,DINOv2,2,0.8000,0.2000,4.0000")


def test_probes_get_a_table_and_columns_of_their_own(tmp_path):
    seeds = [(Scores(0.6, shape_absrel=0.1), Scores(0.5))] * 2
    result = Result("Repaired", "DINOv2", seeds, [Probed(0.5, 0.9, 0.25), Probed(0.7, 0.9, 0.25)])
    last = write_tables([result], tmp_path / "table").splitlines()[-1]
    assert last == "| Repaired | 0.100 ± 0.000 | 0.60 ± 0.14 | 0.90 ± 0.00 | 0.25 ± 0.00 |"
    header, *_, row = (tmp_path / "table.csv").read_text().splitlines()
    assert dict(zip(header.split(","), row.split(","), strict=True))["latent_accuracy"] == "0.7000"
