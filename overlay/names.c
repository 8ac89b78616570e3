#include "names.h"

#include <regex.h>
#include <stddef.h>

#define LOG "\\.(log|out|err)$|(^|[^a-z])logs?([^a-z].*)?\\.(txt|jsonl|csv)$|tfevents"

static const char *const patterns[GG_NAME_KINDS] = {
    [GG_WEIGHTS] = "\\.(pt|pth|ckpt|bin|safetensors|distcp|metadata|pkl|onnx|gguf|pt2)$",
    [GG_CHECKPOINT] = "(checkpoint|ckpt|chkpt|snapshot)[-_=.]*[0-9]",
    [GG_NUMBERED] = "(checkpoint|ckpt|chkpt|snapshot|step|epoch|iter|iteration)[-_=.]*[0-9]",
    [GG_LOG] = LOG,
    [GG_RECORD] = LOG "|(metric|result|history|loss|score).*\\.(txt|jsonl?|[ct]sv)$",
    [GG_NEVER_WEIGHTS] = "tfevents|\\.(wandb|pyc)$",
    [GG_POINTER] = "^(latest|last|best|checkpoint)|\\.index\\.json$",
};

bool gg_name_is(gg_name_kind kind, const char *name) {
  static regex_t compiled[GG_NAME_KINDS];
  static bool is_compiled[GG_NAME_KINDS];
  if (!is_compiled[kind])
    is_compiled[kind] =
        !regcomp(&compiled[kind], patterns[kind], REG_EXTENDED | REG_ICASE | REG_NOSUB);
  return is_compiled[kind] && !regexec(&compiled[kind], name, 0, NULL, 0);
}
