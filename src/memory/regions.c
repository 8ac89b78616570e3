#include "base/os.h"
#include "memory/memory.h"
#include "race/race.h"
#include "stream/stream.h"

static gg_tree regions;
static uint64_t release_count;

static gg_region *first_ending_after(const void *address) {
  return gg_tree_above(&regions, (gg_key){{(uintptr_t)address}});
}

gg_region *gg_region_find(const void *address) {
  gg_region *region = first_ending_after(address);
  return region && (uintptr_t)region->base <= (uintptr_t)address ? region : NULL;
}

int gg_memory_place(const void *address) {
  GG_LOCKED;
  const gg_region *region = gg_region_find(address);
  return region ? region->place : GG_PAGEABLE;
}

uint64_t gg_region_release_count(void) { return release_count; }

gg_status gg_region_add(gg_region wanted) {
  gg_region *region = gg_host_calloc(1, sizeof *region);
  if (!region) return gg_fail_host("a memory record");
  *region = wanted;
  gg_tree_insert(&regions, &region->node, (gg_key){{(uintptr_t)region->base + region->size}});
  return GG_OK;
}

static gg_status map_region(gg_region wanted, void **out_address) {
  wanted.base = gg_os_map(wanted.size, wanted.place == GG_PINNED);
  if (!wanted.base)
    return gg_fail(GG_ERR_HOST_MEMORY,
                   "the host refused %s of address space. Raise `ulimit -v`, or allow overcommit",
                   gg_format_size(wanted.size).text);
  gg_status status = gg_region_add(wanted);
  if (status == GG_OK)
    *out_address = wanted.base;
  else
    gg_os_unmap(wanted.base, wanted.size);
  return status;
}

static gg_status allocate(int device, size_t size, gg_keeper keeper, void **out_address) {
  *out_address = NULL;
  GG_LOCKED;
  GG_TRY(gg_device_activate(device));
  if (!size) return GG_OK;
  /* The driver hands out 2 MiB pages, and packs small requests into them. */
  uint64_t charged = gg_round_up(GG_MIN(size, SIZE_MAX / 2), size > GG_MIB ? 2 * GG_MIB : 512);
  GG_TRY(gg_device_charge(device, charged));
  gg_status status =
      map_region((gg_region){.size = size, .charged = charged, .place = device, .keeper = keeper},
                 out_address);
  if (status != GG_OK) gg_device_refund(device, charged);
  return status;
}

gg_status gg_malloc(int device, size_t size, void **out_address) {
  GG_REQUIRE(out_address);
  return allocate(device, size, GG_KEPT_BY_CALLER, out_address);
}

gg_status gg_region_allocate(int device, size_t size, void **out_address) {
  return allocate(device, size, GG_KEPT_BY_CORE, out_address);
}

gg_status gg_malloc_pinned(size_t size, void **out_address) {
  GG_REQUIRE(out_address);
  *out_address = NULL;
  GG_LOCKED;
  GG_TRY(gg_device_check(0));
  gg_region wanted = {.size = size, .place = GG_PINNED, .keeper = GG_KEPT_BY_CALLER};
  return size ? map_region(wanted, out_address) : GG_OK;
}

gg_status gg_region_reserve(int device, size_t size, void **out_address) {
  return map_region((gg_region){.size = size, .place = device}, out_address);
}

gg_status gg_region_commit(void *address, size_t size) {
  gg_region *region = gg_region_find(address);
  GG_TRY(gg_device_charge(region->place, size));
  region->charged += size;
  return GG_OK;
}

void gg_region_decommit(void *address, size_t size) {
  gg_region *region = gg_region_find(address);
  gg_race_forget(address, size, NULL);
  if (!gg_is_forked() && !region->sharing && !gg_deferred_uses(address, size))
    gg_os_discard(address, size);
  gg_device_refund(region->place, size);
  region->charged -= size;
}

void gg_region_release(void *address) {
  gg_region *region = gg_region_find(address);
  bool on_device = region->place != GG_PINNED;
  if (on_device) gg_device_drain(region->place);
  gg_race_forget(region->base, region->size, NULL);
  /* A forked child has no device memory, and may have mapped something else there. */
  if (region->keeper != GG_BORROWED && !(on_device && gg_is_forked()))
    gg_deferred_unmap(region->base, region->size);
  gg_sharing_end(region->sharing);
  if (on_device) gg_device_refund(region->place, region->charged);
  gg_tree_remove(&regions, &region->node);
  gg_host_free(region);
  release_count++;
}

static gg_status release_checked(void *address, gg_keeper keeper) {
  GG_LOCKED;
  const gg_region *region = gg_region_find(address);
  if (!region || region->base != address || region->keeper != keeper)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "%p is not the start of %s", address,
                   keeper == GG_BORROWED ? "a pinned range" : "a live allocation of the caller's");
  gg_region_release(address);
  return GG_OK;
}

gg_status gg_free(void *address) {
  return address ? release_checked(address, GG_KEPT_BY_CALLER) : GG_OK;
}

gg_status gg_pin(void *address, size_t size) {
  GG_REQUIRE(address);
  GG_LOCKED;
  const gg_region *next = first_ending_after(address);
  uintptr_t end = (uintptr_t)address + size;
  if (end <= (uintptr_t)address || (next && (uintptr_t)next->base < end))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "the range is empty, or is already pinned");
  gg_region wanted = {.base = address, .size = size, .place = GG_PINNED, .keeper = GG_BORROWED};
  return gg_region_add(wanted);
}

gg_status gg_unpin(void *address) { return release_checked(address, GG_BORROWED); }
