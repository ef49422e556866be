"""Lets `asv run` start on a new machine without its questionnaire. `asv machine` still edits it."""

import os


def setup() -> None:
    from asv.machine import Machine, MachineCollection

    if not os.path.isfile(MachineCollection.get_machine_file_path()):
        defaults = Machine.get_defaults()
        MachineCollection.save(defaults["machine"], defaults)
