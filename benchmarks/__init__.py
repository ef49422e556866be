"""Timings that can be trusted and compared.

    cases       the one table: a job, its size, and the presets it belongs to
    jobs        for each kind of work: inputs, implementations, and a check of any answer
    tuning      picks each peer's best setting

Three faces read that table, and all validate an answer before they time it:

    test_speed  pytest --benchmark-only
    asv_suite   asv run, over commits
    __main__    python -m benchmarks: `run` (with `worker` and `machine`) writes a `record`,
                which `reporting` shows and `compare` sets against another

asv runs today's table against older commits, so jobs import what they need when they are called.
"""
