/* ghostgpu-overlay FOLDER [KIND PATH]... -- COMMAND...
 *
 * Becomes the command, in a view of the files where nothing old can be lost. The stage is made in
 * FOLDER. Only ghostgpu's own command line starts this; docs/architecture.md has the outline. */
#include "areas.h"
#include "landlock.h"
#include "stage.h"
#include "supervisor.h"

static bool parse_area(char *const *words, gg_area *out) {
  static const char *const kinds[GG_AREA_KINDS] = {"writable", "output", "temporary", "cache",
                                                   "protected"};
  for (gg_area_kind kind = 0; kind < GG_AREA_KINDS; kind++) {
    if (strcmp(words[0], kinds[kind]) != 0) continue;
    *out = (gg_area){kind, words[1]};
    return words[1][0] == '/' && strlen(words[1]) < PATH_MAX - NAME_MAX;
  }
  return false;
}

static bool protect(const char *folder) {
  int stage = gg_stage_create(folder);
  if (stage < 0) {
    gg_say("cannot write to the cache %s: %s", folder, strerror(-stage));
    return false;
  }
  int error = gg_supervise_me(stage);
  if (!error) return true;
  if (gg_area_of("/") == GG_WRITABLE) return true;
  if (!gg_refuse_writes()) {
    gg_say(
        "dry run: the program cannot be traced here (%s), so its writes outside caches and "
        "temporary folders will fail. Allow those that it needs with --writable PATH",
        strerror(-error));
    return true;
  }
  gg_remove_tree(gg_stage);
  gg_say(
      "your files cannot be protected here: the program cannot be traced (%s), and Landlock is "
      "missing. Work on a copy of them, and pass --writable /",
      strerror(-error));
  return false;
}

int main(int count, char **words) {
  static GG_VECTOR(gg_area) areas;
  int next = 2;
  for (gg_area area; next + 1 < count && parse_area(words + next, &area); next += 2)
    GG_PUSH(areas, area);
  if (next + 1 >= count || strcmp(words[next], "--") != 0 || words[1][0] != '/') {
    gg_say("usage: ghostgpu-overlay FOLDER [KIND PATH]... -- COMMAND...");
    return 2;
  }
  gg_areas_start(areas.items, areas.count);
  if (!gg_is_supervised() && !protect(words[1])) return 1;
  char **command = words + next + 1;
  /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): that is its job */
  execvp(command[0], command);
  int error = errno;
  gg_say("cannot run '%s': %s", command[0], strerror(error));
  return error == ENOENT ? 127 : 126;
}
