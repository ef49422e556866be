import pytest

from kernels.runtime import resources

V1 = "4:memory:/a\n2:cpu,cpuacct:/docker/a\n0::/"
V1_CPU = "cpu,cpuacct/cpu.cfs"


def system_with(root, groups, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups} if groups else named).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (None, {}, 64),
        ("0::/", {"cpu.max": ""}, 64),
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (V1, {f"{V1_CPU}_quota_us": "200000", f"{V1_CPU}_period_us": "100000"}, 2),
        (V1, {f"{V1_CPU}_quota_us": "-1", f"{V1_CPU}_period_us": "100000"}, 64),
    ],
)
def test_a_quota_limits_the_cpus(monkeypatch, tmp_path, groups, files, expected):
    monkeypatch.setattr("numba.config.NUMBA_DEFAULT_NUM_THREADS", 64)
    assert resources.usable_cpus(system_with(tmp_path, groups, files)) == expected


@pytest.mark.parametrize(
    ("groups", "name"), [("0::/a", "a/memory.max"), (V1, "memory/a/memory.limit_in_bytes")]
)
def test_a_limit_lowers_the_spare_memory(tmp_path, groups, name):
    assert resources.spare_bytes(system_with(tmp_path, groups, {name: "1000"})) == 0
    assert resources.spare_bytes(system_with(tmp_path, groups, {name: "max"})) > 0


def test_the_default_follows_the_quota_unless_it_is_set(python, monkeypatch):
    script = "from kernels.runtime import resources; resources._quotas = lambda _: [1]\n"
    script += "import kernels; print(kernels.thread_count())"
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert python("-c", script).stdout == "1\n"
    assert python("-c", script, NUMBA_NUM_THREADS=5).stdout == "5\n"
