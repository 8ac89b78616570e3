#include "view.h"

#include "stage.h"

gg_node gg_view_root;
static GG_VECTOR(gg_node *) slots; /* the node that is redirected to each, or NULL */
static GG_VECTOR(gg_node *) moved; /* those that are redirected to a real path */

/* The place of the first child that is not before `name`. */
static size_t place_of(const gg_node *folder, const char *name) {
  size_t low = 0, high = folder->children.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (strcmp(folder->children.items[middle]->name, name) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

gg_node *gg_node_child(const gg_node *folder, const char *name) {
  if (!folder) return NULL;
  size_t at = place_of(folder, name);
  gg_node *found = at < folder->children.count ? folder->children.items[at] : NULL;
  return found && !strcmp(found->name, name) ? found : NULL;
}

static gg_node *add_child(gg_node *folder, const char *name) {
  gg_node *child = gg_new(sizeof *child);
  child->name = gg_copy_text(name);
  child->parent = folder;
  size_t at = place_of(folder, name);
  GG_PUSH(folder->children, child);
  for (size_t i = folder->children.count - 1; i > at; i--)
    folder->children.items[i] = folder->children.items[i - 1];
  return folder->children.items[at] = child;
}

gg_node *gg_node_obtain(const char *view) {
  gg_path names;
  gg_set_path(names, view);
  gg_node *node = &gg_view_root;
  for (char *rest = NULL, *name = strtok_r(names, "/", &rest); name;
       name = strtok_r(NULL, "/", &rest)) {
    gg_node *child = gg_node_child(node, name);
    node = child ? child : add_child(node, name);
  }
  return node;
}

/* Where the slot that holds `path` is recorded, or NULL. */
static gg_node **slot_of(const char *path) {
  const char *number = gg_below(path, gg_stage);
  if (!number || !*number) return NULL;
  size_t index = strtoul(number, NULL, 10);
  return index < slots.count ? &slots.items[index] : NULL;
}

void gg_view_new_slot(gg_path out) {
  char number[24];
  snprintf(number, sizeof number, "%zu", slots.count);
  GG_PUSH(slots, NULL);
  gg_join(out, gg_stage, number);
}

void gg_node_redirect(gg_node *node, const char *path) {
  gg_node **slot = node->path ? slot_of(node->path) : NULL;
  if (slot) *slot = NULL;
  for (size_t i = 0; node->path && !slot && i < moved.count; i++)
    if (moved.items[i] == node) moved.items[i] = moved.items[--moved.count];
  free(node->path);
  node->path = path ? gg_copy_text(path) : NULL;
  if (!path) return;
  if ((slot = slot_of(path)))
    *slot = node;
  else
    GG_PUSH(moved, node);
}

int gg_view_descend(gg_entry *entry, const char *name) {
  GG_TRY(gg_join(entry->view, entry->view, name));
  entry->node = gg_node_child(entry->node, name);
  if (!entry->node || !entry->node->path) return gg_join(entry->path, entry->path, name);
  gg_set_path(entry->path, entry->node->path);
  entry->is_redirected = true;
  entry->is_moved = !slot_of(entry->path);
  return 0;
}

int gg_view_locate(const char *view, gg_entry *out) {
  gg_path names;
  gg_set_path(names, view);
  gg_set_path(out->view, "/");
  gg_set_path(out->path, "/");
  out->node = &gg_view_root;
  out->is_redirected = out->is_moved = false;
  for (char *rest = NULL, *name = strtok_r(names, "/", &rest); name;
       name = strtok_r(NULL, "/", &rest))
    GG_TRY(gg_view_descend(out, name));
  return 0;
}

int gg_view_beneath(const char *view, gg_path out) {
  gg_entry folder;
  gg_folder_of(out, view);
  GG_TRY(gg_view_locate(out, &folder));
  return gg_join(out, folder.path, gg_name_of(view));
}

static int name_node(const gg_node *node, gg_path out) {
  if (!node->parent) return gg_join(out, "/", "");
  GG_TRY(name_node(node->parent, out));
  return gg_join(out, out, node->name);
}

int gg_view_name_of(const char *path, gg_path out) {
  gg_node **slot = slot_of(path);
  const gg_node *nearest = slot ? *slot : NULL;
  for (size_t i = 0; !slot && i < moved.count; i++) {
    const gg_node *node = moved.items[i];
    if (gg_below(path, node->path) && (!nearest || strlen(node->path) > strlen(nearest->path)))
      nearest = node;
  }
  const char *rest = nearest ? gg_below(path, nearest->path) : NULL;
  if (!rest) return gg_join(out, path, "");
  GG_TRY(name_node(nearest, out));
  return gg_join(out, out, rest);
}

bool gg_view_depends_on(const char *path) {
  for (size_t i = 0; i < moved.count; i++)
    if (gg_below(moved.items[i]->path, path)) return true;
  return false;
}

static void clear(gg_node *node);

static void destroy(gg_node *node) {
  clear(node);
  gg_node_redirect(node, NULL);
  free(node->name);
  free(node);
}

static void clear(gg_node *node) {
  for (size_t i = 0; i < node->children.count; i++) destroy(node->children.items[i]);
  free((void *)node->children.items);
  free(node->cursors.items);
  *node = (gg_node){.name = node->name, .parent = node->parent, .path = node->path};
}

void gg_view_vacate(const char *view) {
  gg_path path;
  gg_entry entry;
  struct stat status;
  if (!gg_view_beneath(view, path) && !lstat(path, &status)) {
    gg_node *node = gg_node_obtain(view);
    clear(node);
    gg_view_new_slot(path);
    gg_node_redirect(node, path);
  } else if (!gg_view_locate(view, &entry) && entry.node) {
    gg_node *folder = entry.node->parent;
    for (size_t i = place_of(folder, entry.node->name) + 1; i < folder->children.count; i++)
      folder->children.items[i - 1] = folder->children.items[i];
    folder->children.count--;
    destroy(entry.node);
  }
}

void gg_view_move_contents(gg_node *from, const char *to) {
  gg_entry entry;
  if (!gg_view_locate(to, &entry) && entry.node) clear(entry.node);
  if (!from) return;
  gg_node *node = gg_node_obtain(to);
  node->children = from->children;
  node->attributes = from->attributes;
  node->was_set = from->was_set;
  memset(&from->children, 0, sizeof from->children);
  for (size_t i = 0; i < node->children.count; i++) node->children.items[i]->parent = node;
}

static int stop_unless_redirected(const char *name, void *folder) {
  const gg_node *node = gg_node_child(folder, name);
  return !node || !node->path;
}

bool gg_view_is_empty(const gg_entry *folder) {
  struct stat status;
  for (size_t i = 0; folder->node && i < folder->node->children.count; i++) {
    const char *path = folder->node->children.items[i]->path;
    if (path && !lstat(path, &status)) return false;
  }
  return !gg_each_name(folder->path, stop_unless_redirected, folder->node);
}

typedef struct visit {
  const gg_entry *folder;
  gg_visitor *call;
  void *context;
} visit;

static void visit_name(const char *name, const visit *v) {
  gg_entry *entry = gg_new(sizeof *entry);
  struct stat status;
  *entry = *v->folder;
  if (!gg_view_descend(entry, name) && !lstat(entry->path, &status))
    v->call(entry, &status, v->context);
  free(entry);
}

static int visit_unless_redirected(const char *name, void *context) {
  const visit *v = context;
  if (stop_unless_redirected(name, v->folder->node)) visit_name(name, v);
  return 0;
}

void gg_view_each(const gg_entry *folder, gg_visitor *call, void *context) {
  visit v = {folder, call, context};
  gg_each_name(folder->path, visit_unless_redirected, &v);
  for (size_t i = 0; folder->node && i < folder->node->children.count; i++)
    if (folder->node->children.items[i]->path)
      visit_name(folder->node->children.items[i]->name, &v);
}
