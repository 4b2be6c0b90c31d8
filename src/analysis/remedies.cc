#include "analysis/remedies.h"

#include <algorithm>
#include <array>

namespace lsxpu {

Prescription PrescriptionFor(v1::Cause cause) {
  constexpr v1::Severity kFailure = v1::SEVERITY_FAILURE;
  constexpr auto kPrescriptions = std::to_array<Prescription>({
      {v1::CAUSE_NOT_ASKED, "probe", v1::SEVERITY_UNKNOWN,
       "Run on the machine itself, or read a snapshot that was taken there."},
      {v1::CAUSE_PROBE_FAILED, "probe", v1::SEVERITY_UNKNOWN,
       "Look in dmesg for driver errors. If the driver is only slow, raise --timeout."},
      {v1::CAUSE_NO_RUNTIME, "kernel_driver", v1::SEVERITY_INFO, ""},
      {v1::CAUSE_GPU_LOST, "pci", kFailure,
       "Power-cycle the machine. If it happens again, check the card's seating, power and "
       "cooling."},
      {v1::CAUSE_HARDWARE_FAULT, "pci", kFailure,
       "Check the card's power cables and seating, and look in dmesg for Xid errors."},
      {v1::CAUSE_NO_KERNEL_DRIVER, "kernel_driver", kFailure,
       "Install the vendor's driver and load it with modprobe. After a kernel upgrade, check that "
       "the module was rebuilt and, under Secure Boot, signed."},
      {v1::CAUSE_OTHER_KERNEL_DRIVER, "kernel_driver", kFailure,
       "Unless the card is meant for a virtual machine, blacklist that driver and reboot."},
      {v1::CAUSE_NOT_IN_DRIVER, "kernel_driver", kFailure,
       "Look in dmesg for why the driver could not start this card, then power-cycle the machine."},
      {v1::CAUSE_NODE_MISSING, "device_node", kFailure,
       "Pass the node into the container (docker: --gpus all, or --device /dev/kfd --device "
       "/dev/dri). On an NVIDIA host, nvidia-modprobe -c0 -u makes it."},
      {v1::CAUSE_NODE_DENIED, "device_node", kFailure,
       "Join that group (usermod -aG GROUP USER; docker: --group-add) and log in again."},
      {v1::CAUSE_CGROUP_DENIED, "device_node", kFailure,
       "Restart the container: it can lose its devices when systemd reloads. The hardware is not "
       "at "
       "fault."},
      {v1::CAUSE_NOT_GRANTED, "device_node", kFailure,
       "Ask the scheduler or the container runtime for the GPU. If it worked here before, restart "
       "the container."},
      {v1::CAUSE_LIBRARY_MISSING, "library", kFailure,
       "Install the driver's user-space libraries. In a container, add compute to "
       "NVIDIA_DRIVER_CAPABILITIES."},
      {v1::CAUSE_LIBRARY_STUB, "library", kFailure,
       "Take the Toolkit's stubs folder out of LD_LIBRARY_PATH: it is for linking only."},
      {v1::CAUSE_VERSION_MISMATCH, "library", kFailure,
       "Reboot, or reload the nvidia modules, so that the upgraded driver runs."},
      {v1::CAUSE_COMPAT_LIBRARY, "library", kFailure,
       "Take the cuda-compat folder off the library path, or upgrade the host's driver."},
      {v1::CAUSE_FABRIC_MANAGER, "init", kFailure,
       "Start nvidia-fabricmanager, in exactly the driver's version."},
      {v1::CAUSE_INIT_FAILED, "init", kFailure,
       "Reload the nvidia_uvm module, and look in dmesg for Xid errors."},
      {v1::CAUSE_RECOVERY_REQUIRED, "health", kFailure,
       "Stop the work on this GPU, then reset it (nvidia-smi -r) or reboot."},
      {v1::CAUSE_COMPUTE_PROHIBITED, "init", kFailure, "Allow compute with nvidia-smi -c DEFAULT."},
      {v1::CAUSE_MIG_PARENT, "init", v1::SEVERITY_INFO, ""},
      {v1::CAUSE_MIG_NOT_ENUMERATED, "mask", v1::SEVERITY_INFO,
       "Give each process its own slice, by UUID, in CUDA_VISIBLE_DEVICES."},
      {v1::CAUSE_MASKED, "mask", v1::SEVERITY_INFO,
       "Change or unset the variable to use this GPU."},
  });
  const auto* found = std::ranges::find(kPrescriptions, cause, &Prescription::cause);
  return found != kPrescriptions.end() ? *found : Prescription{cause, "", kFailure, ""};
}

}  // namespace lsxpu
