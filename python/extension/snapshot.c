/* The allocator's history and snapshots, as lists of tuples. A stack is an integer. */
#include "extension.h"

#define NUMBER(value) ((unsigned long long)(uintptr_t)(value))
#define NAME(name) #name,

static const char *const actions[] = {GG_ACTIONS(NAME)};

FUNCTION(configure_history) {
  int enabled, clear, blocks, allocs, frees;
  Py_ssize_t most;
  PyObject *skipped;
  PARSE("pppppnO", &enabled, &clear, &blocks, &allocs, &frees, &most, &skipped);
  gg_history_options options = {enabled, clear, blocks, allocs, frees, (size_t)most};
  for (int action = 0; action < GG_ACTION_COUNT; action++) {
    PyObject *name = PyUnicode_FromString(actions[action]);
    int found = name ? PySequence_Contains(skipped, name) : -1;
    Py_XDECREF(name);
    if (found < 0) return NULL;
    options.skipped_actions |= (unsigned)found << action;
  }
  WITHOUT_GIL(gg_history_configure(&options));
  Py_RETURN_NONE;
}

FUNCTION(history_is_enabled) {
  bool enabled;
  WITHOUT_GIL(enabled = gg_history_is_enabled());
  return PyBool_FromLong(enabled);
}

/* The core borrows the text, so each distinct label is kept. */
FUNCTION(set_history_label) {
  static PyObject *labels;
  PyObject *label;
  PARSE("U", &label);
  if (!labels && !(labels = PyDict_New())) return NULL;
  PyObject *kept = PyDict_SetDefault(labels, label, label);
  const char *text = kept ? PyUnicode_AsUTF8(kept) : NULL;
  if (!text) return NULL;
  gg_history_set_label(text);
  Py_RETURN_NONE;
}

FUNCTION(history_label) { return PyUnicode_FromString(gg_history_label()); }

static PyObject *segment_row(const gg_snapshot *snapshot, size_t i) {
  const gg_segment_info *s = &snapshot->segments[i];
  return Py_BuildValue("iKKKNN(KK)K", s->device, NUMBER(s->address), NUMBER(s->size),
                       NUMBER(s->stream), PyBool_FromLong(s->is_small),
                       PyBool_FromLong(s->is_expandable), NUMBER(s->pool.graph),
                       NUMBER(s->pool.user), NUMBER(s->stack));
}

static PyObject *block_row(const gg_snapshot *snapshot, size_t i) {
  static const char *const states[] = {"inactive", "active_allocated", "active_pending_free"};
  const gg_block_info *b = &snapshot->blocks[i];
  return Py_BuildValue("KKKKsK", NUMBER(b->segment), NUMBER(b->address), NUMBER(b->size),
                       NUMBER(b->requested), states[b->state], NUMBER(b->stack));
}

static PyObject *trace_row(const gg_snapshot *snapshot, size_t i) {
  const gg_trace_entry *t = &snapshot->trace[i];
  return Py_BuildValue("isKKKK(KK)sK", t->device, actions[t->action], NUMBER(t->address),
                       NUMBER(t->size), NUMBER(t->stream), NUMBER(t->time_us),
                       NUMBER(t->pool.graph), NUMBER(t->pool.user), t->label, NUMBER(t->stack));
}

static PyObject *division_row(const gg_snapshot *snapshot, size_t i) {
  return PyLong_FromUnsignedLong(snapshot->settings.divisions[i]);
}

static PyObject *rows(const gg_snapshot *snapshot, size_t count,
                      PyObject *(*row)(const gg_snapshot *, size_t)) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < count; i++)
    if (append_new(list, row(snapshot, i)) < 0) Py_CLEAR(list);
  return list;
}

FUNCTION(snapshot) {
  int with_trace;
  gg_snapshot taken;
  PARSE("p", &with_trace);
  CHECK(gg_snapshot_take(with_trace, &taken));
  const gg_cache_settings *settings = &taken.settings;
  PyObject *result = Py_BuildValue(
      "NNN(sLdNN)", rows(&taken, taken.segment_count, segment_row),
      rows(&taken, taken.block_count, block_row), rows(&taken, taken.trace_count, trace_row),
      settings->text, (long long)settings->max_split_size, settings->garbage_collection_threshold,
      PyBool_FromLong(settings->expandable_segments),
      rows(&taken, Py_ARRAY_LENGTH(settings->divisions), division_row));
  gg_snapshot_free(&taken);
  return result;
}

FUNCTION(frames) {
  unsigned long long stack;
  PARSE("K", &stack);
  PyObject *list = PyList_New(0);
  for (const gg_site *site = (const gg_site *)(uintptr_t)stack; list && site; site = site->caller) {
    PyObject *file =
        PyUnicode_DecodeUTF8(site->file, (Py_ssize_t)strlen(site->file), "surrogatepass");
    if (append_new(list, Py_BuildValue("{sN ss si}", "filename", file, "name", site->function,
                                       "line", site->line)) < 0)
      Py_CLEAR(list);
  }
  return list;
}

PyMethodDef snapshot_functions[] = {ENTRY(configure_history),
                                    ENTRY(history_is_enabled),
                                    ENTRY(set_history_label),
                                    ENTRY(history_label),
                                    ENTRY(snapshot),
                                    ENTRY(frames),
                                    {NULL}};
