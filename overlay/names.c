#include "names.h"

#include <regex.h>
#include <stddef.h>

#define LOG "\\.(log|out|err)$|(^|[^a-z])logs?([^a-z].*)?\\.(txt|jsonl|csv)$|tfevents"

static const char *const patterns[GG_NAME_KINDS] = {
    [GG_WEIGHTS] =
        "\\.(pt|pt2|pth|ckpt|bin|safetensors|distcp|metadata|pkl|pickle|onnx|gguf|h5|hdf5|"
        "keras|np[yz]|joblib|msgpack|nemo)(\\.(tar|gz|xz|zip|zst))*$",
    [GG_CHECKPOINT] = "(checkpoint|ckpt|chkpt|snapshot)[-_=.]*[0-9]",
    [GG_NUMBERED] = "(checkpoint|ckpt|chkpt|snapshot|step|epoch|iter|iteration)[-_=.]*[0-9]",
    [GG_LOG] = LOG,
    [GG_RECORD] = LOG "|(metric|result|history|loss|score).*\\.(txt|jsonl?|[ct]sv)$",
    [GG_NEVER_WEIGHTS] = "tfevents|\\.(wandb|pyc)$",
    [GG_LATEST] = "^(latest|last|best|checkpoint)",
    [GG_COMPANION] =
        "\\.index\\.json$|^adapter_config\\.json$|^[._]?(done|success|finished|complete)",
    [GG_JOURNAL] = "[-.](wal|shm|journal)$",
};

bool gg_name_is(gg_name_kind kind, const char *name) {
  static regex_t compiled[GG_NAME_KINDS];
  static bool is_compiled[GG_NAME_KINDS];
  if (!is_compiled[kind])
    is_compiled[kind] =
        !regcomp(&compiled[kind], patterns[kind], REG_EXTENDED | REG_ICASE | REG_NOSUB);
  return is_compiled[kind] && !regexec(&compiled[kind], name, 0, NULL, 0);
}
