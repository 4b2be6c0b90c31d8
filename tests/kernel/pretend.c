// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0
// A module for the guest, which does what no program can. /proc/pretend takes "gpu BUS", which
// makes the device on that bus an H100, and "log TEXT", which the kernel then says itself. To read
// it is to sleep uninterruptibly.
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>

static ssize_t take_order(struct file* file, const char __user* from, size_t size, loff_t* at) {
  char order[256] = "";
  struct pci_dev* card;
  unsigned bus;

  if (size >= sizeof order || copy_from_user(order, from, size)) return -EINVAL;
  if (str_has_prefix(order, "log ")) {
    pr_err("%s", order + 4);
    return size;
  }
  if (sscanf(order, "gpu %x", &bus) != 1) return -EINVAL;
  card = pci_get_domain_bus_and_slot(0, bus, 0);
  if (!card) return -ENODEV;
  card->vendor = PCI_VENDOR_ID_NVIDIA;
  card->device = 0x2330;
  card->class = PCI_CLASS_DISPLAY_3D << 8;
  pci_dev_put(card);
  return size;
}

static ssize_t never_answer(struct file* file, char __user* to, size_t size, loff_t* at) {
  schedule_timeout_uninterruptible(MAX_SCHEDULE_TIMEOUT);
  return 0;
}

static int take_card(struct pci_dev* card, const struct pci_device_id* id) { return 0; }

static const struct proc_ops operations = {.proc_read = never_answer, .proc_write = take_order};
static const struct pci_device_id ids[] = {{PCI_DEVICE(PCI_VENDOR_ID_NVIDIA, PCI_ANY_ID)}, {}};
static struct pci_driver driver = {.name = "nvidia", .id_table = ids, .probe = take_card};

static int __init start(void) {
  proc_create("pretend", 0644, NULL, &operations);
  return pci_register_driver(&driver);
}

module_init(start);
MODULE_LICENSE("GPL");
