/* CUDA_VISIBLE_DEVICES, and the UUIDs that it may name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "device/text.h"

void gg_machine_uuid(int slot, char out_uuid[GG_UUID_SIZE]) {
  unsigned mixed = 0x9E3779B9u * (unsigned)(slot + 1);
  snprintf(out_uuid, GG_UUID_SIZE, "%08x-6768-4f73-b467-7075%08x", mixed, (unsigned)slot);
}

/* The slot that an entry names by index or by a unique beginning of its UUID; else -1. */
static int visible_slot(const char *entry, int machine_size) {
  if (strncmp(entry, "GPU-", 4) != 0) {
    char *end;
    long slot = strtol(entry, &end, 10);
    return end != entry && slot >= 0 && slot < machine_size ? (int)slot : -1;
  }
  int found = -1;
  for (int slot = 0; slot < machine_size; slot++) {
    char uuid[GG_UUID_SIZE];
    gg_machine_uuid(slot, uuid);
    if (strstr(uuid, entry + 4) != uuid) continue;
    if (found >= 0) return -1;
    found = slot;
  }
  return found;
}

int gg_visible_slots(const char *visible, int machine_size, int *out_slots) {
  int count = 0;
  if (!visible) {
    for (; count < machine_size; count++) out_slots[count] = count;
    return count;
  }
  /* The list ends at its first bad entry, and a repeated one voids it. */
  for (const char *at = visible;; at++) {
    char entry[GG_WORD] = "";
    int slot =
        gg_copy_trimmed(at, strcspn(at, ","), entry) ? visible_slot(entry, machine_size) : -1;
    if (slot < 0) return count;
    for (int i = 0; i < count; i++)
      if (out_slots[i] == slot) return 0;
    out_slots[count++] = slot;
    at += strcspn(at, ",");
    if (!*at) return count;
  }
}
