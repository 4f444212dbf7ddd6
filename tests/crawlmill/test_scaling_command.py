import json
import subprocess
import sys

import pytest

from crawlmill.cli import main
from tests.support import shared
from tests.training.scaling.laws import KNOWN, square, write_csv


def answer(capsys, *arguments):
    assert main(["scaling", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def pick(values, names):
    return [values[name] for name in names.split()]


def test_chinchillas_runs_less_the_five_highest_give_epoch_ais_law(capsys):
    fit = answer(capsys, "fit", shared("data/text/chinchilla_runs.csv"), "--drop-highest", 5)
    assert pick(fit, "E alpha beta") == pytest.approx([1.8172, 0.3478, 0.3658], abs=0.002)
    assert pick(fit, "A B") == pytest.approx([482.01, 2085.43], rel=0.03)
    assert fit["runs"] == {"read": 245, "fitted": 240, "diverged": 0, "dropped": 5}
    low, high = fit["intervals"]["beta"]
    assert 0.28 < low < 0.3658 < high < 0.45  # their finding: the runs rule out Chinchilla's own 0.28
    assert fit["isoflop"]["law"]["a"] == pytest.approx(0.51, abs=0.05)  # Chinchilla's second approach


def test_all_of_chinchillas_runs_give_another(capsys):
    fit = answer(capsys, "fit", shared("data/text/chinchilla_runs.csv"))
    assert pick(fit, "E alpha beta") == pytest.approx([1.891, 0.349, 0.453], abs=0.002)


def test_fit_and_plan_need_no_torch(tmp_path):
    runs = write_csv(tmp_path / "runs.csv", square())
    script = "import sys; sys.modules['torch'] = sys.modules['matplotlib'] = None\n"
    script += "from crawlmill.cli import main\n"
    script += f"sys.exit(main(['scaling', 'fit', {runs!r}]) or main(['scaling', 'plan', '--flops', '1e21']))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "406.4" in done.stdout and "device hours" in done.stdout


def test_a_fit_counts_its_runs_is_drawn_and_plans(capsys, tmp_path):
    runs = write_csv(tmp_path / "runs.csv", square(), "1e8,1e9,nan\n1e8,2e9,40\n")
    fit = answer(capsys, "fit", runs, "--drop-highest", 1, "--plot", tmp_path / "law.svg")
    assert {name: fit[name] for name in KNOWN} == pytest.approx(KNOWN, rel=1e-4)
    assert fit["runs"] == {"read": 14, "fitted": 12, "diverged": 1, "dropped": 1}
    assert "1.69 + 406 / N^0.340 + 411 / D^0.280" in (tmp_path / "law.svg").read_text()

    (tmp_path / "fit.json").write_text(json.dumps(fit))
    plan = answer(capsys, "plan", "--flops", 6e20, "--fit", tmp_path / "fit.json")
    best = (0.34 * 406.4 / 0.28 / 410.7) ** (1 / 0.62) * 1e20 ** (0.28 / 0.62)
    assert pick(plan, "parameters tokens") == pytest.approx([best, 1e20 / best], rel=1e-3)
    assert not plan["warnings"]
    [warning] = answer(capsys, "plan", "--flops", 6e24, "--fit", tmp_path / "fit.json")["warnings"]
    assert "200 times above" in warning  # the largest run has 6 * 1e10 * 5e11


def test_the_grid_factor_of_llama_3_1_405b_gives_its_familys_emissions(capsys):
    """The card has 30.84M hours at 700 W and 8,930 t for the one, and 39.3M hours and 11,390 t for all."""
    implied = 8_930_000 / (30.84e6 * 0.7)
    for flags in (["--kg-co2-per-kwh", implied], []):
        plan = answer(capsys, "plan", "--device-hours", "39.3M", *flags)
        assert plan["co2_kg"] == pytest.approx(11_390_000, rel=1e-3)
    assert plan["flops"] == pytest.approx(39.3e6 * 3600 * 989e12 * 0.4)


def test_nanochats_run_takes_its_published_hours(capsys):
    plan = answer(capsys, "plan", "--flops", 4.331e19, "--mfu", 0.5)
    assert plan["device_hours"] == pytest.approx(8 * 10_949 / 3600, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit runs.csv --drop-highest 99", "too little to fit"),
        ("fit runs.csv --drop-highest -1", "from 0 up"),
        ("fit runs.csv --plot law.txt", "End it in .png"),
        ("fit absent.csv", "cannot be read"),
        ("plan --flops 1e21 --fit runs.csv", "is not a whole fit"),
        ("plan --flops 1e21 --device CPU", "no rating is known"),
        ("plan --flops 1e21 --mfu 40", "a share up to 1"),
        ("plan --flops 1e21 --kg-co2-per-kwh nan", "from 0 to 10"),
        ("plan --flops 5", "train no model"),
    ],
)
def test_a_mistake_is_named(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "runs.csv", square())
    assert main(["scaling", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
