/* Cards and sizes as people type them. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"

enum { WORD = 128 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return c >= 'a' && c <= 'z'; }
static char lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }
static bool is_blank(const char *text) { return !text || !text[strspn(text, " \t\r\n")]; }

static void erase(char *text, const char *word) {
  for (char *at; (at = strstr(text, word));)
    memmove(at, at + strlen(word), strlen(at + strlen(word)) + 1);
}

/* Keeps what tells cards apart: "NVIDIA GeForce RTX 4090" becomes "4090". */
static void simplify(const char *text, size_t length, char out[WORD]) {
  static const char *const noise[] = {"nvidia", "geforce", "tesla", "rtx",   "sxm2",
                                      "sxm4",   "sxm5",    "sxm",   "hbm3e", "hbm3"};
  size_t n = 0;
  for (size_t i = 0; i < length && n < WORD - 1; i++)
    if (is_digit(text[i]) || is_letter(lower(text[i]))) out[n++] = lower(text[i]);
  out[n] = '\0';
  for (size_t i = 0; i < GG_COUNTOF(noise); i++) erase(out, noise[i]);
}

/* The memory that the card is sold as having, in GB. */
static unsigned nominal_size(const gg_card *card) {
  static const unsigned sold_as[] = {12, 16, 24, 32, 40, 48, 80, 141, 180};
  size_t i = 0;
  while (i + 1 < GG_COUNTOF(sold_as) && sold_as[i] * GG_GIB < card->memory_bytes) i++;
  return sold_as[i];
}

static bool is_called(const gg_card *card, const char *typed) {
  char id[WORD], name[WORD], sized[WORD] = "";
  simplify(card->id, strlen(card->id), id);
  simplify(card->name, strlen(card->name), name);
  if (!strcmp(typed, id) || !strcmp(typed, name)) return true;
  simplify(card->id, strcspn(card->id, "-"), id);
  gg_append(sized, sizeof sized, "%s%u", id, nominal_size(card));
  if (strncmp(typed, sized, strlen(sized)) != 0) return false;
  const char *unit = typed + strlen(sized);
  return !*unit || !strcmp(unit, "g") || !strcmp(unit, "gb") || !strcmp(unit, "gib");
}

static const gg_card *find_card(const char *text, size_t length) {
  char typed[WORD];
  simplify(text, length, typed);
  for (int i = 0; gg_card_at(i); i++)
    if (is_called(gg_card_at(i), typed)) return gg_card_at(i);
  return NULL;
}

static size_t edit_distance(const char *a, const char *b) {
  size_t row[WORD + 1], length = strlen(b);
  for (size_t j = 0; j <= length; j++) row[j] = j;
  for (size_t i = 0; a[i]; i++) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      size_t changed = diagonal + (a[i] != b[j - 1]), shifted = GG_MIN(row[j], row[j - 1]) + 1;
      diagonal = row[j];
      row[j] = GG_MIN(changed, shifted);
    }
  }
  return row[length];
}

static gg_status unknown_card(const char *text, size_t length) {
  char typed[WORD], id[WORD], known[512] = "";
  const char *nearest = "";
  size_t least = SIZE_MAX;
  simplify(text, length, typed);
  for (int i = 0; gg_card_at(i); i++) {
    const gg_card *card = gg_card_at(i);
    simplify(card->id, strlen(card->id), id);
    /* Best is an id that begins with what was typed, and then one that the text begins with. */
    bool completes = !strncmp(id, typed, strlen(typed)), begins = !strncmp(id, typed, strlen(id));
    size_t distance = edit_distance(typed, id) + (size_t)(completes ? 0 : begins ? WORD : 2 * WORD);
    if (distance < least) least = distance, nearest = card->id;
    gg_append(known, sizeof known, "%s%s", i ? ", " : "", card->id);
  }
  return gg_fail(GG_ERR_INVALID_ARGUMENT,
                 "unknown card '%.*s'. Did you mean '%s'? The cards are: %s",
                 (int)GG_MIN(length, WORD), text, nearest, known);
}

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
  if (item[0] == '-' && is_digit(item[1]))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%s': the number of GPUs cannot be negative", item);
  if ((*out_card = find_card(item, length))) return GG_OK;

  size_t tail = length;
  while (tail && is_digit(item[tail - 1])) tail--;
  for (size_t end = 1; end < tail && tail < length; end++) {
    if (end + times_sign(item + end) != tail || !(*out_card = find_card(item, end))) continue;
    *out_count = strtol(item + tail, NULL, 10);
    return GG_OK;
  }
  if (digits && digits < 4 && (digits == length || times_sign(item + digits))) {
    *out_count = strtol(item, NULL, 10);
    item = digits == length ? "a100" : item + digits + times_sign(item + digits);
  }
  *out_card = find_card(item, strlen(item));
  return *out_card ? GG_OK : unknown_card(item, strlen(item));
}

/* Copies `length` bytes without the white space around them, and with one plain space for each
 * stretch of it within. Returns false if they do not fit. */
static bool copy_trimmed(const char *text, size_t length, char out[WORD]) {
  size_t n = 0;
  bool after_space = false;
  for (size_t i = 0; i < length; i++) {
    bool no_break = i + 1 < length && !strncmp(text + i, "\xC2\xA0", 2);
    bool space = no_break || strchr(" \t\r\n", text[i]);
    if (!space && n + after_space >= WORD - 1) return false;
    if (!space && after_space) out[n++] = ' ';
    if (!space) out[n++] = text[i];
    after_space = space && n;
    i += no_break;
  }
  out[n] = '\0';
  return true;
}

static gg_status too_long(const char *text) {
  return gg_fail(GG_ERR_INVALID_ARGUMENT, "'%.20s...' is longer than %d characters", text,
                 WORD - 1);
}

static gg_status parse_cards(const char *text, gg_machine *machine) {
  for (const char *at = text;; at++) {
    size_t length = strcspn(at, ",+");
    char item[WORD] = "";
    if (!copy_trimmed(at, length, item)) return too_long(at);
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
  char word[WORD] = "";
  if (!copy_trimmed(text, strlen(text), word)) return too_long(text);
  for (char *c = word; *c; c++) *c = lower(*c);

  const char *at = word;
  double value = 0, scale = 1;
  for (; is_digit(*at); at++) value = value * 10 + (*at - '0');
  if (*at == '.')
    for (at++; is_digit(*at); at++) value = value * 10 + (*at - '0'), scale *= 10;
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
    char entry[WORD] = "";
    int slot = copy_trimmed(at, strcspn(at, ","), entry) ? visible_slot(entry, machine_size) : -1;
    if (slot < 0) return count;
    for (int i = 0; i < count; i++)
      if (out_slots[i] == slot) return 0;
    out_slots[count++] = slot;
    at += strcspn(at, ",");
    if (!*at) return count;
  }
}

static int64_t workspace_product(int64_t a, int64_t b) {
  return b && a > GG_LARGEST_WORKSPACE / b ? GG_LARGEST_WORKSPACE : a * b;
}

/* Moves past the digits at `*text`, and returns their number; -1 if there are none. */
static int64_t read_count(const char **text) {
  int64_t count = is_digit(**text) ? 0 : -1;
  for (; is_digit(**text); ++*text) count = workspace_product(count, 10) + (**text - '0');
  return count;
}

int64_t gg_parse_workspaces(const char *text) {
  int64_t total = -1;
  while (text && (text = strchr(text, ':'))) {
    text++;
    int64_t kib = read_count(&text);
    if (kib < 0 || *text != ':' || !is_digit(text[1])) continue;
    text++;
    total = GG_MAX(total, 0) + workspace_product(workspace_product(kib, 1024), read_count(&text));
    total = GG_MIN(total, GG_LARGEST_WORKSPACE);
  }
  return total;
}

int64_t gg_parse_workspace_kib(const char *text) {
  if (text) text += strspn(text, " \t");
  int64_t kib = text ? read_count(&text) : -1;
  return kib < 0 ? -1 : workspace_product(kib, 1024);
}
