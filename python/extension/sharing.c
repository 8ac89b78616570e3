/* What passes between processes. A gg_share travels as bytes. */
#include "extension.h"

static PyObject *from_share(const gg_share *share) {
  return PyBytes_FromStringAndSize((const char *)share, sizeof *share);
}

static int to_share(PyObject *bytes, void *out_share) {
  if (!PyBytes_Check(bytes) || PyBytes_GET_SIZE(bytes) != sizeof(gg_share)) {
    PyErr_SetString(PyExc_RuntimeError, "incorrect handle size: it does not come from ghostgpu");
    return 0;
  }
  memcpy(out_share, PyBytes_AS_STRING(bytes), sizeof(gg_share));
  return 1;
}

FUNCTION(share) {
  unsigned long long address, size;
  gg_share share;
  PARSE("KK", &address, &size);
  CHECK(gg_cache_share((void *)(uintptr_t)address, size, &share));
  return from_share(&share);
}

FUNCTION(receive) {
  int device;
  gg_share share;
  void *address;
  PARSE("iO&", &device, to_share, &share);
  CHECK(gg_receive(device, &share, &address));
  return PyLong_FromVoidPtr(address);
}

FUNCTION(collect_shared) {
  WITHOUT_GIL(gg_cache_collect_shared());
  Py_RETURN_NONE;
}

FUNCTION(share_event) {
  gg_event *event;
  gg_share share;
  PARSE("O&", to_event, &event);
  CHECK(gg_event_share(event, &share));
  return from_share(&share);
}

FUNCTION(receive_event) {
  gg_event *event;
  gg_share share;
  PARSE("O&O&", to_event, &event, to_share, &share);
  CHECK(gg_event_receive(event, &share));
  Py_RETURN_NONE;
}

FUNCTION(end_deferred) {
  unsigned long long ticket;
  PARSE("K", &ticket);
  WITHOUT_GIL(gg_deferred_end(ticket));
  Py_RETURN_NONE;
}

static void add_process_memory(void *list, const char *name, long pid,
                               const gg_process_memory *memory) {
  for (int slot = 0; slot < GG_MAX_DEVICES && *memory->slots[slot].card && !PyErr_Occurred();
       slot++)
    append_new(list,
               Py_BuildValue("NliNKK", text_of(name, strcspn(name, ".")), pid, slot,
                             text_of(memory->slots[slot].card, sizeof memory->slots[slot].card),
                             (unsigned long long)memory->slots[slot].total,
                             (unsigned long long)memory->slots[slot].used));
}

/* Only `ghostgpu smi` calls this, in a process where nothing else takes the core's lock. */
FUNCTION(process_memory) {
  PyObject *list = PyList_New(0);
  if (list) gg_user_processes(add_process_memory, list);
  if (PyErr_Occurred()) Py_CLEAR(list);
  return list;
}

PyMethodDef sharing_functions[] = {
    ENTRY(share),         ENTRY(receive),      ENTRY(collect_shared), ENTRY(share_event),
    ENTRY(receive_event), ENTRY(end_deferred), ENTRY(process_memory), {NULL}};
