#include "cache/cache.h"
#include "operators/operators.h"

const gg_value *gg_argument(const gg_call *call, size_t index) {
  static const gg_value nothing;
  return index < call->argument_count ? &call->arguments[index] : &nothing;
}

int gg_hold(gg_booking *booking, size_t size) {
  int slot = 0;
  while (slot < booking->held_count && booking->held[slot]) slot++;
  if (booking->status != GG_OK || !size || slot == GG_MOST_HELD) return -1;
  booking->status = gg_cache_alloc(booking->call->stream, size, &booking->held[slot]);
  booking->held_count = GG_MAX(booking->held_count, slot + 1);
  return slot;
}

static void give_back(gg_booking *booking, void **address) {
  gg_status status = gg_cache_free(*address);
  if (booking->status == GG_OK) booking->status = status;
  *address = NULL;
}

void gg_drop(gg_booking *booking, int held) {
  if (held >= 0 && held < GG_MOST_HELD) give_back(booking, &booking->held[held]);
}

void gg_place(gg_booking *booking, size_t index) {
  const gg_call *call = booking->call;
  if (booking->status != GG_OK || index >= call->result_count || call->results[index].address)
    return;
  booking->status =
      gg_cache_alloc(call->stream, call->results[index].size, &call->results[index].address);
}

void gg_place_all(gg_booking *booking) {
  for (size_t i = 0; i < booking->call->result_count; i++) gg_place(booking, i);
}

int gg_hold_packed(gg_booking *booking, const gg_value *tensor, bool channels_last) {
  return gg_is_packed(tensor, channels_last) ? -1 : gg_hold(booking, gg_bytes(tensor));
}

static void follow_packing(gg_booking *booking, const char *steps) {
  bool images = *steps == '*';
  for (steps += images; *steps; steps++) {
    const gg_value *tensor = gg_argument(booking->call, (size_t)(*steps - '0'));
    if (*steps == '|')
      gg_place_all(booking);
    else
      gg_hold_packed(booking, tensor, images && gg_suggests_channels_last(tensor));
  }
}

gg_status gg_operator_book(const gg_operator *op, const gg_call *call) {
  gg_booking booking = {.call = call,
                        .release = gg_torch_release(),
                        .card = gg_card_of(gg_stream_device(call->stream))};
  /* The rules are for dense tensors, and the kernels return early from empty ones. */
  const gg_value *first = gg_argument(call, 0);
  if (op->packs && gg_items(first)) follow_packing(&booking, op->packs);
  if (op->memory && gg_items(first)) op->memory(&booking);
  gg_place_all(&booking);
  for (int held = booking.held_count; held--;) gg_drop(&booking, held);
  for (size_t i = 0; booking.status != GG_OK && i < call->result_count; i++)
    give_back(&booking, &call->results[i].address);
  return booking.status;
}
