# shellcheck shell=bash
# Two GPUs on a PCIe switch: errors, ACS, the IOMMU, the log, locks, and a reader that is stuck.
# Of QEMU's ports only the root port has ACS, so two of those stand below the switch.
# qemu: -M q35,kernel-irqchip=split -cpu max,hypervisor=off -smp 2 -m 768M -device intel-iommu
# qemu: -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off
# qemu: -device pcie-root-port,id=root,bus=pcie.0,chassis=1 -device x3130-upstream,id=switch,bus=root
# qemu: -device pcie-root-port,id=port0,bus=switch,chassis=2 -device virtio-rng-pci,id=gpu0,bus=port0,aer=on
# qemu: -device pcie-root-port,id=port1,bus=switch,chassis=3 -device virtio-rng-pci,id=gpu1,bus=port1,aer=on
mount -t cgroup2 none /sys/fs/cgroup
insmod /test/pretend.ko
functions=/sys/bus/pci/devices
for bus in 03 04; do
  echo "0000:$bus:00.0" >"$functions/0000:$bus:00.0/driver/unbind"
  echo "gpu $bus" >/proc/pretend
  echo "0000:$bus:00.0" >/sys/bus/pci/drivers/nvidia/bind
done
install -m 666 /dev/null /dev/nvidiactl
export FAKE_DRIVER_FILE=/test/h100x8.conf LD_LIBRARY_PATH=/test CUDA_HOME=/nowhere
# Emulated links are Gen1 x1.
printf '%s\n' 'gpus = 2' '0.pci = 00000000:03:00.0' '1.pci = 00000000:04:00.0' 'name = NVIDIA H100 PCIe' \
  'nvlinks =' 'nvlink_to =' 'fabric_state =' pcie_{,max_}{width,generation}' = 1' >>$FAKE_DRIVER_FILE
alarms() {
  lsxpu doctor --json "$@" | jq -r '[.findings[] | select(.severity | test("warning|failure|unknown"))
    | .id + "@" + (.device // "host")] | sort | join(" ")'
}

expect 'both GPUs are usable' 2 lsxpu get 'count(gpu)'
expect 'as the kernel sets them up, ACS and the IOMMU stand between them' \
  'acs@cuda:0 acs@cuda:1 iommu@cuda:0 iommu@cuda:1' alarms
expect 'a user cannot read ACS' 3 status setpriv --reuid 1001 lsxpu get cuda:0.acs_redirect
setpci -s 02: ECAP_ACS+6.w=0
for bus in 03 04; do
  echo "0000:$bus:00.0" >/sys/bus/pci/drivers/nvidia/unbind
  echo identity >"$functions/0000:$bus:00.0/iommu_group/type"
  echo "0000:$bus:00.0" >/sys/bus/pci/drivers/nvidia/bind
done
expect 'without either, all is quiet' '' alarms --save first.json

as_user() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
mkfifo -m 666 started finish
as_user 1001 lsxpu exec --lock cuda:0 -- sh -c 'echo >started; read -r _ <finish' &
read -r _ <started
expect "another user's lock shows" true as_user 1002 lsxpu get cuda:0.locked
expect 'and keeps its GPU' 125 status as_user 1002 lsxpu exec --lock -n 2 -- true
echo >finish
wait
expect 'until its job ends' 0 status as_user 1002 lsxpu exec --lock -n 2 -- true

for place in 00:01 01:00 02:00 02:01 03:00 04:00; do setpci -s $place CAP_EXP+8.w=f:f COMMAND=100:100; done
logged() { dmesg | grep -q "$1"; }
monitor pcie_aer_inject_error gpu0 POISON_TLP
await logged '02:00.0: AER: device recovery failed'
expect 'a non-fatal error is counted' 1 lsxpu get cuda:0.pcie_nonfatal_errors
expect 'and is no alarm' '' alarms --since first.json
monitor pcie_aer_inject_error gpu1 MALF_TLP
await logged '02:01.0: AER: device recovery failed'
expect 'a fatal one is' pcie_errors@cuda:1 alarms

xid='NVRM: Xid (PCI:0000:03:00): 119, Timeout waiting for RPC from GSP'
echo "$xid" >/dev/kmsg
expect "a program's line in the log is no Xid" '' alarms cuda:0
echo "log $xid" >/proc/pretend
expect "the kernel's is" xid@cuda:0 alarms cuda:0 --since last.json --save last.json
dmesg --clear
expect 'it leaves the log' '' alarms cuda:0
expect 'and stays in the saved look' xid@cuda:0 alarms cuda:0 --since last.json
echo 1 >/proc/sys/kernel/dmesg_restrict
closed_log() { as_user 1001 lsxpu check cuda:0.healthy | grep -c 'kernel log'; }
expect 'a user is told that the log is closed' 1 closed_log

echo 'log NVRM: Xid (PCI:0000:04:00): 79, GPU has fallen off the bus.' >/proc/pretend
echo 1 >$functions/0000:04:00.0/remove
echo 'gpus = 1' >>$FAKE_DRIVER_FILE
expect 'a card that has left PCI is missed' missing_card@host alarms

mount --bind /proc/pretend $functions/0000:03:00.0/current_link_width
piped() { lsxpu "$@" | cat >&2 && echo "${PIPESTATUS[0]}"; }
expect 'a reader in D state holds up neither the answer nor its pipe' 3 piped doctor cuda:0 --timeout 5s
expect 'and it was stuck' 0 status grep -qs '(lsxpu) D' /proc/[0-9]*/stat
