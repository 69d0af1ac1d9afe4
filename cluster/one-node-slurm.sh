#!/bin/bash
# Run a command beside a one-node Slurm, then stop that Slurm:
#
#     sudo cluster/one-node-slurm.sh pytest tests/cluster
#
# Needs root and Debian's slurm-wlm, munge and iproute2. All of it runs in a network namespace that
# has only loopback, with its own key and state, so it never meets a real Slurm or the network.
set -euo pipefail

if [[ "${1:-}" != --inside ]]; then
    [[ $# -gt 0 ]] || { echo "usage: $0 COMMAND..." >&2; exit 2; }
    exec unshare --net "$BASH" "$0" --inside "$@"
fi
shift

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # name lookup ignores a host that has only 127.0.0.1
export PATH="$PATH:/usr/sbin"

state=$(mktemp -d)
daemons=()
stop() {
    if [[ ${#daemons[@]} -gt 0 ]]; then
        timeout 5 scancel --user=root || true
        kill "${daemons[@]}" || true
        wait
    fi
    rm -rf "$state"
}
trap stop EXIT

chmod 755 "$state"
host=$(hostname -s)
(umask 077 && head -c 1024 /dev/urandom >"$state/munge.key")
mkdir "$state/ctld" "$state/spool"
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<CONF
ClusterName=one-node
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$state/ctld
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES State=UP
CONF

munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munged.pid" --seed-file="$state/munged.seed" >"$state/munged.log" 2>&1 &
daemons+=($!)
for _ in {1..50}; do [[ -S "$state/munge.socket" ]] || sleep 0.1; done
slurmctld -D -c >/dev/null 2>&1 &
daemons+=($!)
slurmd -D -N "$host" >/dev/null 2>&1 &
daemons+=($!)

for _ in {1..60}; do
    if [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; then
        AMPSWEEP_TEST_SLURM=1 "$@"
        exit
    fi
    sleep 0.5
done
tail "$state"/*.log >&2
echo "Slurm did not start" >&2
exit 1
