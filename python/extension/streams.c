/* Streams, events and graphs. The last two are capsules. */
#include "extension.h"

int to_stream(PyObject *pair, void *out_stream) {
  int device;
  unsigned long long handle;
  if (!PyArg_ParseTuple(pair, "iK", &device, &handle)) return 0;
  gg_status status;
  WITHOUT_GIL(status = gg_stream_from_handle(device, (uintptr_t)handle, out_stream));
  return status == GG_OK || raise_status(status);
}

static PyObject *from_stream(const gg_stream *stream) {
  return Py_BuildValue("iK", gg_stream_device(stream),
                       (unsigned long long)gg_stream_handle(stream));
}

#define STREAM_ARGUMENT \
  gg_stream *stream;    \
  PARSE("O&", to_stream, &stream)

FUNCTION(current_stream) {
  int device;
  gg_stream *stream;
  PARSE("i", &device);
  gg_status status = device < 0 ? gg_device_get(&device) : GG_OK;
  if (status == GG_OK) status = gg_stream_current(device, &stream);
  return status == GG_OK ? from_stream(stream) : raise_status(status);
}

FUNCTION(set_stream) {
  STREAM_ARGUMENT;
  gg_stream_make_current(stream);
  Py_RETURN_NONE;
}

FUNCTION(pooled_stream) {
  int device, priority;
  gg_stream *stream;
  PARSE("ii", &device, &priority);
  CHECK(gg_stream_from_pool(device, priority, &stream));
  return from_stream(stream);
}

FUNCTION(create_stream) {
  int device, blocking;
  gg_stream *stream;
  PARSE("ip", &device, &blocking);
  CHECK(gg_stream_create(device, blocking ? GG_STREAM_BLOCKING : 0, &stream));
  return from_stream(stream);
}

FUNCTION(destroy_stream) {
  STREAM_ARGUMENT;
  CHECK(gg_stream_destroy(stream));
  Py_RETURN_NONE;
}

FUNCTION(stream_priority) {
  STREAM_ARGUMENT;
  return PyLong_FromLong(gg_stream_priority(stream));
}

FUNCTION(capture_id) {
  uint64_t id;
  STREAM_ARGUMENT;
  WITHOUT_GIL(id = gg_stream_capture_id(stream));
  return PyLong_FromUnsignedLongLong(id);
}

FUNCTION(delay) {
  gg_stream *stream;
  unsigned long long nanoseconds;
  PARSE("O&K", to_stream, &stream, &nanoseconds);
  CHECK(gg_stream_delay(stream, nanoseconds));
  Py_RETURN_NONE;
}

FUNCTION(get_sync_debug_mode) { return PyLong_FromLong(gg_sync_debug_mode()); }

FUNCTION(set_sync_debug_mode) {
  int mode;
  PARSE("i", &mode);
  gg_set_sync_debug_mode(mode);
  Py_RETURN_NONE;
}

int to_event(PyObject *capsule, void *out_event) {
  return (*(void **)out_event = PyCapsule_GetPointer(capsule, "gg_event")) != NULL;
}

static void free_event(PyObject *capsule) {
  gg_event *event = PyCapsule_GetPointer(capsule, "gg_event");
  WITHOUT_GIL(gg_event_destroy(event));
}

FUNCTION(create_event) {
  int external;
  gg_event *event;
  PARSE("p", &external);
  CHECK(gg_event_create(&event));
  if (external) gg_event_make_external(event);
  PyObject *capsule = PyCapsule_New(event, "gg_event", free_event);
  if (!capsule) WITHOUT_GIL(gg_event_destroy(event));
  return Py_BuildValue("NK", capsule, (unsigned long long)(uintptr_t)event);
}

FUNCTION(record_event) {
  gg_event *event;
  gg_stream *stream;
  PARSE("O&O&", to_event, &event, to_stream, &stream);
  CHECK(gg_event_record(event, stream));
  Py_RETURN_NONE;
}

FUNCTION(wait_event) {
  gg_event *event;
  gg_stream *stream;
  PARSE("O&O&", to_event, &event, to_stream, &stream);
  CHECK(gg_stream_wait_event(stream, event));
  Py_RETURN_NONE;
}

FUNCTION(query_event) {
  gg_event *event;
  bool complete;
  PARSE("O&", to_event, &event);
  CHECK(gg_event_query(event, &complete));
  return PyBool_FromLong(complete);
}

FUNCTION(synchronize_event) {
  gg_event *event;
  PARSE("O&", to_event, &event);
  CHECK(gg_event_synchronize(event));
  Py_RETURN_NONE;
}

FUNCTION(elapsed_time) {
  gg_event *start, *end;
  double milliseconds;
  PARSE("O&O&", to_event, &start, to_event, &end);
  CHECK(gg_event_elapsed(start, end, &milliseconds));
  return PyFloat_FromDouble(milliseconds);
}

static void free_graph(PyObject *capsule) {
  gg_graph *graph = PyCapsule_GetPointer(capsule, "gg_graph");
  WITHOUT_GIL(gg_graph_destroy(graph));
}

FUNCTION(begin_capture) {
  gg_stream *stream;
  int mode;
  PARSE("O&i", to_stream, &stream, &mode);
  CHECK(gg_capture_begin(stream, (gg_capture_mode)mode));
  Py_RETURN_NONE;
}

FUNCTION(end_capture) {
  gg_graph *graph;
  STREAM_ARGUMENT;
  CHECK(gg_capture_end(stream, &graph));
  size_t size = gg_graph_size(graph);
  PyObject *capsule = PyCapsule_New(graph, "gg_graph", free_graph);
  if (!capsule) WITHOUT_GIL(gg_graph_destroy(graph));
  return Py_BuildValue("Nn", capsule, (Py_ssize_t)size);
}

FUNCTION(generators_kept) {
  int count;
  WITHOUT_GIL(count = gg_generators_kept());
  return PyLong_FromLong(count);
}

FUNCTION(replay) {
  PyObject *capsule;
  int device;
  gg_stream *stream;
  PARSE("Oi", &capsule, &device);
  gg_graph *graph = PyCapsule_GetPointer(capsule, "gg_graph");
  if (!graph) return NULL;
  gg_status status = gg_stream_current(device, &stream);
  CHECK(status == GG_OK ? gg_graph_launch(graph, stream) : status);
  Py_RETURN_NONE;
}

PyMethodDef stream_functions[] = {
    ENTRY(current_stream),      ENTRY(set_stream),     ENTRY(pooled_stream),
    ENTRY(create_stream),       ENTRY(destroy_stream), ENTRY(stream_priority),
    ENTRY(capture_id),          ENTRY(delay),          ENTRY(get_sync_debug_mode),
    ENTRY(set_sync_debug_mode), ENTRY(create_event),   ENTRY(record_event),
    ENTRY(wait_event),          ENTRY(query_event),    ENTRY(synchronize_event),
    ENTRY(elapsed_time),        ENTRY(begin_capture),  ENTRY(end_capture),
    ENTRY(generators_kept),     ENTRY(replay),         {NULL}};
