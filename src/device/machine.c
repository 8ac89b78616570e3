/* A machine as people type it: a list of cards, and a size. */
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "device/text.h"

static bool is_blank(const char *text) { return !text || !text[strspn(text, " \t\r\n")]; }

/* The length of a multiplication sign at `text`, with the spaces around it. */
static size_t times_sign(const char *text) {
  size_t n = strspn(text, " ");
  if (text[n] && strchr("xX*:", text[n]))
    n += 1;
  else if (!strncmp(text + n, "\xC3\x97", 2))
    n += 2;
  return n + strspn(text + n, " ");
}

/* One of: "a100", "2", "2 x a100", "a100 x 2". */
static gg_status parse_item(const char *item, const gg_card **out_card, long *out_count) {
  size_t length = strlen(item), digits = strspn(item, "0123456789");
  *out_count = 1;
  if (item[0] == '-' && gg_is_digit(item[1]))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%s': the number of GPUs cannot be negative", item);
  if ((*out_card = gg_card_called(item, length))) return GG_OK;

  size_t tail = length;
  while (tail && gg_is_digit(item[tail - 1])) tail--;
  for (size_t end = 1; end < tail && tail < length; end++) {
    if (end + times_sign(item + end) != tail || !(*out_card = gg_card_called(item, end))) continue;
    *out_count = strtol(item + tail, NULL, 10);
    return GG_OK;
  }
  if (digits && digits < 4 && (digits == length || times_sign(item + digits))) {
    *out_count = strtol(item, NULL, 10);
    item = digits == length ? "a100" : item + digits + times_sign(item + digits);
  }
  *out_card = gg_card_called(item, strlen(item));
  return *out_card ? GG_OK : gg_unknown_card(item, strlen(item));
}

static gg_status too_long(const char *text) {
  return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%.20s...' is longer than %d characters", text,
                 GG_WORD - 1);
}

static gg_status parse_cards(const char *text, gg_machine *machine) {
  for (const char *at = text;; at++) {
    size_t length = strcspn(at, ",+");
    char item[GG_WORD] = "";
    if (!gg_copy_trimmed(at, length, item)) return too_long(at);
    if (!*item) return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%s' has an empty item", text);
    const gg_card *card;
    long count;
    GG_TRY(parse_item(item, &card, &count));
    if (count < 1 || count > GG_MAX_DEVICES - machine->size)
      return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%s': the number of GPUs must be from 1 to %d", text,
                     GG_MAX_DEVICES);
    while (count--) machine->cards[machine->size++] = card;
    at += length;
    if (!*at) return GG_OK;
  }
}

/* Cards are sold in binary units, so GB and GiB are the same here. */
static gg_status parse_size(const char *text, uint64_t *out_bytes) {
  static const char units[] = "kmgt";
  char word[GG_WORD] = "";
  if (!gg_copy_trimmed(text, strlen(text), word)) return too_long(text);
  for (char *c = word; *c; c++) *c = gg_lower(*c);

  const char *at = word;
  double value = 0, scale = 1;
  for (; gg_is_digit(*at); at++) value = value * 10 + (*at - '0');
  if (*at == '.')
    for (at++; gg_is_digit(*at); at++) value = value * 10 + (*at - '0'), scale *= 10;
  bool has_number = strcspn(word, "0123456789") < (size_t)(at - word);
  at += strspn(at, " ");
  const char *unit = *at ? strchr(units, *at) : NULL;
  if (unit) {
    value *= (double)((uint64_t)1 << 10 * (unit - units + 1));
    at += at[1] == 'i' ? 2 : 1;
  }
  at += *at == 'b';
  if (!has_number || *at)
    return gg_fail(GG_ERR_INVALID_ARGUMENT,
                   "'%s' is not a size. Write a number and a unit, such as 24GiB, 1.5GB or 512MiB",
                   text);
  value /= scale;
  if (value < (double)(2 * GG_MIB) || value > (double)(16384 * GG_GIB))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%s': the memory must be from 2MiB to 16TiB%s", text,
                   unit ? "" : ". Give a unit, as in 24GiB");
  *out_bytes = (uint64_t)value;
  return GG_OK;
}

gg_status gg_machine_parse(const char *gpus, const char *memory, gg_machine *out_machine) {
  gg_machine machine = {0};
  GG_TRY(parse_cards(is_blank(gpus) ? "a100" : gpus, &machine));
  if (!is_blank(memory)) GG_TRY(parse_size(memory, &machine.memory));
  *out_machine = machine;
  return GG_OK;
}

gg_status gg_machine_normalize(const char *gpus, const char *memory, char *out_gpus,
                               size_t capacity, uint64_t *out_memory) {
  gg_machine machine;
  GG_TRY(gg_machine_parse(gpus, memory, &machine));
  *out_gpus = '\0';
  for (int first = 0, end = 1; first < machine.size && machine.cards[first]; first = end++) {
    while (end < machine.size && machine.cards[end] == machine.cards[first]) end++;
    if (first) gg_append(out_gpus, capacity, ",");
    if (end - first > 1) gg_append(out_gpus, capacity, "%dx", end - first);
    gg_append(out_gpus, capacity, "%s", machine.cards[first]->id);
  }
  *out_memory = machine.memory;
  return GG_OK;
}
