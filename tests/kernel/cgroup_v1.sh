# shellcheck shell=bash
# Version 1 of cgroups, and a soft RoCE port.
# qemu: -M q35 -cpu max -smp 2 -m 768M
cgroups=/sys/fs/cgroup
mount -t tmpfs none $cgroups
for controller in memory cpu cpuset; do
  mkdir $cgroups/$controller
  mount -t cgroup -o $controller none $cgroups/$controller
done
mib=$((1 << 20))

mkdir -p $cgroups/{memory/batch/{job,sibling},cpu/job,cpuset/job}
echo $((192 * mib)) >$cgroups/memory/batch/memory.limit_in_bytes
echo 50000 >$cgroups/cpu/job/cpu.cfs_quota_us
echo 1 >$cgroups/cpuset/job/cpuset.cpus
echo 0 >$cgroups/cpuset/job/cpuset.mems
job() { inside $cgroups/memory/batch/job "$@"; }
expect "a parent's limit holds" $((192 * mib)) job lsxpu get cpu.usable_memory
expect 'a quota' 0.5 inside $cgroups/cpu/job lsxpu get cpu.cpu_quota
expect 'a cpuset' 1 inside $cgroups/cpuset/job lsxpu get cpu.allowed_cpus

inside $cgroups/memory/batch/sibling dd if=/dev/zero of=held bs=1M count=128 status=none
expect 'what a sibling holds is not free' 1 status job lsxpu check 'cpu.memory_free >= 100MiB'
expect 'the rest can be had' 0 takes_what_is_free job
contained() { job unshare --mount sh -c "mount --bind $cgroups/memory/batch/job $cgroups/memory && $*"; }
expect 'a container still learns of the limit' $((192 * mib)) contained lsxpu get cpu.usable_memory
expect 'and cannot tell what is left of it' 3 status contained "lsxpu check 'cpu.memory_free >= 100MiB'"

load crc32_generic dummy rdma_rxe
ip link add wire type dummy
ip link set wire up
rdma link add rxe0 type rxe netdev wire
port() { lsxpu list rdma --format csv --no-header --columns name,state,link_layer; }
expect 'a port that is up' rxe0:1,usable,ethernet port
mv /dev/infiniband /dev/elsewhere
expect 'is of no use without its node' rxe0:1,denied,ethernet port
mv /dev/elsewhere /dev/infiniband
ip link set wire down
expect 'and is down with its wire' rxe0:1,down,ethernet port
