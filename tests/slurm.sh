#!/usr/bin/env bash
# Runs a study through a real single-machine Slurm, inside a network namespace that has only loopback.
# Each job has two cores and a minute, and the study outlasts three: each must be replaced and its runs retried.
# Some runs are stragglers, some fail, and the study's path has a space.
# Needs root, `make test`'s environment, and Debian's slurmctld slurmd slurm-client munge iproute2.
set -euo pipefail
[ "${1:-}" = inside ] || exec unshare --net "$0" inside
bin="$(cd "$(dirname "$0")/.." && pwd)/.venv/bin"
work=$(mktemp -d) host=$(hostname -s) daemons=()
trap 'scancel --me || true; sleep 2; kill "${daemons[@]}"; wait; rm -rf "$work"' EXIT
cd "$work"
chmod 755 .
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # name look-up fails without a second address

export SLURM_CONF=$work/slurm.conf DASK_CONFIG=$work/dask.yaml
cat > slurm.conf <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$work/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES State=UP
END
cat > dask.yaml <<END
jobqueue:
  slurm:
    cores: 2
    memory: 1GB
    walltime: "00:01:00"
    scheduler-options: {host: 127.0.0.1}
    worker-extra-args: [--host, 127.0.0.1]
END
cat > s.py <<END
import os, random, time
import rsm

def simulate(a, b, seed):
    luck = random.Random(seed + 1).random()
    time.sleep(20 if luck < 0.03 else 3)
    if luck > 0.95:
        raise RuntimeError("crashed")
    cost = (a - 0.3) ** 2 + (b - 0.6) ** 2 + random.Random(seed).gauss(0, 0.02)
    return {"cost": cost, "job": int(os.environ["SLURM_JOB_ID"])}

study = rsm.Study(simulate, {"a": (0, 1), "b": (0, 1)}, response="cost", budget=120)
END

mungekey --create --keyfile munge.key
munged -F -f --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
    --seed-file "$work/munge.seed" 2> munge.log & daemons+=($!)
sleep 1
slurmctld -D 2> slurmctld.log & daemons+=($!)
slurmd -D 2> slurmd.log & daemons+=($!)
timeout 60 bash -c 'until sinfo --noheader 2> /dev/null | grep -q idle; do sleep 1; done'

time timeout 900 "$bin/rsm" run s.py --cluster slurm --jobs 1 --out "my results/s"
"$bin/python" - <<END
import random, rsm
runs = rsm.load("my results/s").runs
jobs = sorted(set(runs["job"].dropna("run").values.tolist()))
crashed = [random.Random(seed + 1).random() > 0.95 for seed in runs["seed"].values.tolist()]
assert runs.sizes["run"] == 120 and ((runs["status"] == "failed") == crashed).all(), "runs were lost or misjudged"
assert len(jobs) >= 4, "the study did not outlast three jobs"
print("120 runs, of which", sum(crashed), "crashed, had", runs["wall_seconds"].sum().item() // 2, "s of work a slot, in jobs", jobs)
END
timeout 30 bash -c 'while squeue --noheader | grep -q .; do sleep 1; done'
