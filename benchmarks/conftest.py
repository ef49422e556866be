"""Plain `pytest` collects only the tests, and `pytest --benchmark-only` only the timings."""

from typing import Any


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    timing = config.getoption("benchmark_only")
    others = [item for item in items if ("benchmark" in item.fixturenames) != timing]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if ("benchmark" in item.fixturenames) == timing]
