"""A sweep's Slurm jobs, with stand-ins for `sbatch` and `scancel` that run them on loopback."""

import os
import signal

import dask
import dask_jobqueue  # noqa: F401 (it adds its defaults to Dask's configuration)

from arl_policy.sweeping import cluster

WORKER_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_a_job_that_ends_is_replaced_and_only_the_jobs_have_keys(tmp_path, monkeypatch):
    scripts = {
        "sbatch": 'cp "$1" job-$$.sh\nsetsid bash job-$$.sh &>>job.log &\necho "Submitted batch job $!"',
        "scancel": 'kill -9 -- "-$1" || true',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    settings = {
        "jobqueue.slurm.scheduler-options": {"host": "127.0.0.1"},
        "jobqueue.slurm.worker-extra-args": WORKER_ON_LOOPBACK,
        "distributed.deploy.lost-worker-timeout": "0s",
    }
    with dask.config.set(settings), cluster.connect(1, None, 1) as client:

        def job():
            future = client.submit(os.getpgid, 0, pure=False)
            for turn, _ in enumerate(cluster._watch(client, [future], queued=True)):
                assert turn < 300, "no job came"
            return future.result()

        os.killpg(first := job(), signal.SIGKILL)
        assert job() != first
        assert client.cluster.scheduler.http_server.address == "127.0.0.1"
        assert client.scheduler.address.startswith("tls://")
        assert client.cluster.security.require_encryption
    assert len(list(tmp_path.glob("job-*.sh"))) == 2
