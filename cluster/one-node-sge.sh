#!/bin/bash
# Run a command beside a one-node Grid Engine, then stop that Grid Engine:
#
#     sudo cluster/one-node-sge.sh pytest -m sge
#
# Needs root and Debian's gridengine-master, gridengine-exec, gridengine-client and iproute2. All of
# it runs in a network namespace that has only loopback, with its own state, so it never meets a
# real Grid Engine or the network.
set -euo pipefail

if [[ "${1:-}" != --inside ]]; then
    [[ $# -gt 0 ]] || { echo "usage: $0 COMMAND..." >&2; exit 2; }
    exec unshare --net --uts "$BASH" "$0" --inside "$@"
fi
shift

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # name lookup ignores a host that has only 127.0.0.1
hostname localhost             # Grid Engine wants the name that its address resolves back to
export PATH="$PATH:/usr/sbin"

state=$(mktemp -d)
daemons=()
stop() {
    if [[ ${#daemons[@]} -gt 0 ]]; then
        timeout 5 qdel -u root >/dev/null 2>&1 || true
        for _ in {1..25}; do [[ -z $(qstat 2>/dev/null) ]] || sleep 0.2; done
        kill -KILL "${daemons[@]}" || true # their state is thrown away, and saving it takes long
        wait 2>/dev/null
    fi
    rm -rf "$state"
}
trap stop EXIT

share=/usr/share/gridengine tools=/usr/lib/gridengine
export SGE_ROOT="$state" SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
mkdir -p "$state"/{default/common,qmaster/job_scripts,spooldb,execd}
ln -s /var/lib/gridengine/{bin,lib,util,utilbin} "$state"
echo localhost >"$state/default/common/act_qmaster"
private="s|/var/spool/gridengine|$state|"
sed -e "$private" -e 's/sgeadmin/none/' $share/default-bootstrap >"$state/default/common/bootstrap"
sed -E -e "$private" -e 's/^(min_[ug]id) .*/\1 0/' -e 's|^mailer .*|mailer /bin/true|' \
    $share/default-configuration >"$state/configuration"
{
    $tools/spoolinit berkeleydb libspoolb "$state/spooldb" init
    $tools/spooldefaults configuration "$state/configuration"
    $tools/spooldefaults complexes $share/util/resources/centry
    $tools/spooldefaults usersets $share/util/resources/usersets
    $tools/spooldefaults managers root
} >"$state/setup.log"

SGE_ND=1 sge_qmaster >"$state/qmaster.log" 2>&1 & # SGE_ND: stay in the foreground
daemons+=($!)
for _ in {1..100}; do qconf -sh >/dev/null 2>&1 && break || sleep 0.2; done

# Give qconf the object on standard input, with some of its settings changed.
configure() {
    local option=$1 edits=()
    shift
    for setting; do edits+=(-e "s|^${setting%% *} .*|$setting|"); done
    sed "${edits[@]}" >"$state/object"
    qconf "$option" "$state/object" >>"$state/setup.log" 2>&1
}
qconf -as localhost >>"$state/setup.log" 2>&1
qconf -ssconf | configure -Msconf "schedule_interval 0:0:1"
configure -Ap "slots 4" <<PE
pe_name smp
slots 0
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule \$pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
PE
qconf -sq | configure -Aq "qname all.q" "hostlist localhost" "slots 4" "pe_list smp" \
    "load_thresholds NONE"
SGE_ND=1 sge_execd >"$state/execd.log" 2>&1 &
daemons+=($!)

for _ in {1..60}; do
    if qselect -q all.q >/dev/null 2>&1 && ! qselect -qs u >/dev/null 2>&1; then
        AMPSWEEP_TEST_SGE=1 "$@"
        exit
    fi
    sleep 0.5
done
tail "$state"/*.log "$state/qmaster/messages" >&2
echo "Grid Engine did not start" >&2
exit 1
