import os

import pytest

from neuralcf.core import resources

LAYOUTS = {
    "v2 under Slurm": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/job_7/memory.max": "9000",
            "slurm/job_7/memory.current": "5000",
            "slurm/job_7/memory.stat": "anon 4000\ninactive_file 1000",
            "slurm/job_7/cpu.max": "250000 100000",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/step_0/cpu.max": "max 100000",
        },
    ),
    "v1": (
        "5:memory:/job\n3:cpu,cpuacct:/job",
        {
            "memory/job/memory.limit_in_bytes": "9000",
            "memory/job/memory.usage_in_bytes": "5000",
            "memory/job/memory.stat": "inactive_file 1\ntotal_inactive_file 1000",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/job/cpu.cfs_quota_us": "250000",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_limits_come_from_the_own_group_and_its_ancestors_less_what_is_used(layout, tmp_path, monkeypatch):
    listing, contents = LAYOUTS[layout]
    for name, text in (contents | {"own": listing}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.usable_memory(), resources.usable_cpus()) == (5000, 3)
