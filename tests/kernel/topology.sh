# shellcheck shell=bash
# CPUs and memory that go offline, memory policies, and version 2 of cgroups.
# qemu: -M q35 -cpu Icelake-Server,check=off -smp 8,sockets=2,cores=2,threads=2 -m 1G,slots=1,maxmem=2G
# qemu: -object memory-backend-ram,id=m0,size=640M -object memory-backend-ram,id=m1,size=384M
# qemu: -numa node,cpus=0-3,memdev=m0 -numa node,cpus=4-7,memdev=m1
# qemu: -object memory-backend-ram,id=m2,size=256M -device pc-dimm,memdev=m2,node=0
cgroups=/sys/fs/cgroup
mount -t cgroup2 none $cgroups
mib=$((1 << 20))

ours() { lsxpu props cpu --json | jq -r '.devices[0] | "\(.num_packages) \(.num_cores) \(.num_threads)"'; }
distinct() { lscpu --online --parse="$1" | grep -v '^#' | sort -u | wc -l; }
lscpus() { echo "$(distinct socket) $(distinct socket,core) $(distinct cpu)"; }
nodes() { lsxpu snapshot | jq -r '[.hosts[0].numa_nodes[].cpus] | join(" ")'; }
offline() { for cpu; do echo 0 >"/sys/devices/system/cpu/cpu$cpu/online"; done; }
kib() { awk -v key="$1:" '$(NF - 2) == key { print $(NF - 1) }' "$2"; }
node_bytes() { echo $(($(kib MemTotal "/sys/devices/system/node/node$1/meminfo") * 1024)); }

expect 'packages, cores and threads' '2 4 8' ours
expect 'lscpu agrees' '2 4 8' lscpus
offline 1
expect 'a core with one thread left is a core' '2 4 7' ours
expect 'and its node has the CPUs that are left' '0,2-3 4-7' nodes
offline 4 5 6 7
expect 'a package that is offline is not counted' '1 2 3' ours
expect 'lscpu agrees' '1 2 3' lscpus

without=$(lsxpu get cpu.memory_size)
added=$(grep -l offline /sys/devices/system/memory/memory*/state)
for block in $added; do echo online_movable >"$block"; done
expect 'memory that comes online counts' $((without + 256 * mib)) lsxpu get cpu.memory_size
for block in $added; do echo offline >"$block"; done
expect 'and no longer once it is offline' $(($(kib MemTotal /proc/meminfo) * 1024)) lsxpu get cpu.memory_size

expect 'a policy binds the memory' "$(node_bytes 1)" numactl --membind 1 lsxpu get cpu.usable_memory
expect 'what is free under it can be had' 0 takes_what_is_free numactl --membind 1

echo '+cpu +cpuset +memory' >$cgroups/cgroup.subtree_control
mkdir $cgroups/{bound,batch,batch/job}
echo 1 >$cgroups/bound/cpuset.mems
echo 32 >/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages
expect 'huge pages take from the allowed node' $(($(node_bytes 1) - 64 * mib)) inside $cgroups/bound lsxpu get cpu.usable_memory
expect 'what is free there can be had' 0 takes_what_is_free inside $cgroups/bound

echo $((128 * mib)) >$cgroups/batch/memory.max
echo '150000 100000' >$cgroups/batch/cpu.max
job() { inside $cgroups/batch/job "$@"; }
expect "a parent's limit holds" $((128 * mib)) job lsxpu get cpu.usable_memory
expect 'so does its quota' 2 job lsxpu get cpu.usable_cpus
inside $cgroups/batch dd if=/dev/zero of=held bs=1M count=64 status=none
expect 'what others hold is not free' 0 takes_what_is_free job
expect 'a namespace hides the parent, and lsxpu says so' true job unshare --cgroup --mount \
  sh -c "umount $cgroups && mount -t cgroup2 none $cgroups && lsxpu get cpu.memory_is_upper_bound"
expect 'limits under another mount are unknown' 3 status job unshare --mount \
  sh -c 'mount --bind /sys /sys && lsxpu get cpu.usable_memory'
