import json

import numpy as np

from benchmarks import planner
from kernels.search import costs


def test_fitting_recovers_the_prices_that_made_the_times():
    random, units = np.random.default_rng(0), ["tiled call", "hit", "bit word", "packed row"]

    def some_work():
        return {unit: 10 ** random.uniform(1, 6) / costs.PRICES[unit] for unit in units}

    made_up = [costs.Cost(some_work(), some_work()) for _ in range(200)]
    measured = [(cost, cost.seconds * (9 if i < 5 else 1)) for i, cost in enumerate(made_up)]
    prices = planner.fitted_prices([measured[first::40] for first in range(40)])[0]
    np.testing.assert_allclose([prices[u] for u in units], [costs.PRICES[u] for u in units], 0.1)


def test_both_tables_price_the_same_units():
    first, second = json.loads(costs.PRICE_FILE.read_text()).values()
    assert first.keys() == second.keys() and first != second


def test_a_cpu_that_differs_from_its_table_in_one_instruction():
    full, bare = costs.prices_for("avx512", True, True), costs.prices_for("avx2", False, False)
    assert [bare, full] == [*json.loads(costs.PRICE_FILE.read_text()).values()]
    skylake = costs.prices_for("avx512", False, False)
    assert all(skylake[unit] > 2 * full[unit] for unit in ("bit word", "byte product word"))
    alder_lake = costs.prices_for("avx2", False, True)
    assert [unit for unit in bare if alder_lake[unit] < bare[unit]] == ["byte product word"]


def test_both_jobs_run(command, monkeypatch, tmp_path):
    (tmp_path / "prices.json").write_text(costs.PRICE_FILE.read_text())
    monkeypatch.setattr(costs, "PRICE_FILE", tmp_path / "prices.json")
    monkeypatch.setattr(planner, "_MOST_PRODUCTS", 1e7)
    assert "of 3 searches" in command(planner, "regret", "--searches", 3)
    assert "timings are foreseen" in command(planner, "fit", "--searches", 3)
    assert json.loads(costs.PRICE_FILE.read_text())[costs.TARGET] != costs.PRICES
