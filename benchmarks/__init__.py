"""Timings that can be trusted and compared.

    cases       the one table: a job, its size, and the presets it belongs to
    jobs        for each kind of work: inputs, implementations, and a check of any answer
    own         what users bring: their versions, cases and vectors
    choice      the cases that a command works on, from those three
    measuring   the timing policy, and the processes that follow it
    stability   whether a measurement can be trusted

Three faces time a choice, and all validate an answer first:

    test_speed  pytest --benchmark-only
    asv_suite   asv run, over commits
    __main__    `commands`: `run` and `between` write a `record`, which `reporting` shows and
                `compare` sets against another; `explain`; and `faces`, which start the other two

`launcher` is the `digitbench` command. asv and `between` run today's table against older commits,
so jobs import what they need when they are called.
"""
