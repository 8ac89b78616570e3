/* Dtypes, and the three arithmetics that kernels compute in. */
#ifndef GG_DTYPES_H
#define GG_DTYPES_H

#include <string.h>

#include "base/base.h"
#include "ghostgpu_kernels.h"

#define GG_INLINE static inline __attribute__((always_inline))

#define GG_DTYPES(X) \
  X(GG_BOOL)         \
  X(GG_U8) X(GG_I8) X(GG_I16) X(GG_I32) X(GG_I64) X(GG_F16) X(GG_BF16) X(GG_F32) X(GG_F64)

GG_INLINE bool gg_is_real(gg_dtype dtype) { return dtype >= GG_F16; }

GG_INLINE int64_t gg_item_size(gg_dtype dtype) {
  static const uint8_t sizes[] = {[GG_BOOL] = 1, [GG_U8] = 1,  [GG_I8] = 1,  [GG_I16] = 2,
                                  [GG_I32] = 4,  [GG_I64] = 8, [GG_F16] = 2, [GG_BF16] = 2,
                                  [GG_F32] = 4,  [GG_F64] = 8};
  return sizes[dtype];
}

/* GG_I64, GG_F32 or GG_F64. */
GG_INLINE gg_dtype gg_arithmetic_of(gg_dtype dtype) {
  return !gg_is_real(dtype) ? GG_I64 : dtype == GG_F64 ? GG_F64 : GG_F32;
}

/* Room for one item of any dtype. */
typedef union gg_item {
  int64_t i64;
  float f32;
  double f64;
} gg_item;

GG_INLINE uint32_t gg_bits_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

GG_INLINE float gg_float_of(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

#endif
