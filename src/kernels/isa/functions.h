/* float32 functions without branches or tables, which compilers can vectorise. Each is within two
 * units in the last place. */
#ifndef GG_FUNCTIONS_H
#define GG_FUNCTIONS_H

#include <math.h>

#include "kernels/dtypes.h"

/* ln 2 in two parts; the first has so few bits that its multiples are exact. */
#define GG_LN2_HIGH 0.693145751953125f
#define GG_LN2_LOW 1.42860682e-6f

/* Adding this to a small number leaves the nearest integer in the low bits. */
#define GG_ROUNDER 0x1.8p23f

GG_INLINE float gg_power_of_two(int32_t n) { return gg_float_of((uint32_t)(n + 127) << 23); }

/* e^x = 2^n e^r, with |r| <= ln(2) / 2 and Taylor's series for that. */
GG_INLINE float gg_expf(float x) {
  x = x > 89 ? 89 : x;
  x = x < -104 ? -104 : x;
  float rounded = x * (float)M_LOG2E + GG_ROUNDER, n = rounded - GG_ROUNDER;
  float r = x - n * GG_LN2_HIGH - n * GG_LN2_LOW, z = r * r;
  float tail = (0.5f + r * (1.f / 6)) +
               z * ((1.f / 24 + r * (1.f / 120)) + z * (1.f / 720 + r * (1.f / 5040)));
  /* In two steps, because 2^n itself may be out of range. */
  int32_t whole = (int32_t)(gg_bits_of(rounded) << 16) >> 16, half = whole >> 1;
  return (1 + (r + z * tail)) * gg_power_of_two(half) * gg_power_of_two(whole - half);
}

/* ln(x 2^shift) for a normal, positive x. That is 2^n (1 + f) with 1 + f near 1, and
 * ln(1 + f) = 2 atanh(s) for s = f / (2 + f). */
GG_INLINE float gg_log_scaled(float x, int32_t shift) {
  int32_t power = (int32_t)(gg_bits_of(x) - gg_bits_of((float)M_SQRT1_2)) >> 23;
  float f = gg_float_of(gg_bits_of(x) - ((uint32_t)power << 23)) - 1, n = (float)(power + shift);
  float s = f / (2 + f), z = s * s;
  float tail = z * (2.f / 3 + z * (2.f / 5 + z * (2.f / 7 + z * (2.f / 9))));
  return n * GG_LN2_HIGH + (f - (s * (f - tail) - n * GG_LN2_LOW));
}

GG_INLINE float gg_logf(float x) {
  bool tiny = x < 0x1p-126f;
  float y = gg_log_scaled(tiny ? x * 0x1p23f : x, tiny ? -23 : 0);
  y = x < INFINITY ? y : x;
  y = x == 0 ? -INFINITY : y;
  return x < 0 ? NAN : y;
}

/* Five terms of Lambert's continued fraction near 0, and 1 - 2 / (e^2x + 1) further out. */
GG_INLINE float gg_tanhf(float x) {
  float a = fabsf(x), z = a * a, far = gg_expf(2 * a) + 1;
  bool is_near = a < 0.75f;
  float above = is_near ? a * z * (315 + 14 * z) : 2;
  float below = is_near ? 945 + z * (420 + 15 * z) : far;
  return copysignf((is_near ? a : 1) - above / below, x);
}

/* Least-squares fits at Chebyshev nodes: of erf(a) / a - 1 in a^2 up to 1, and of ln erfc(a) in
 * a - 1 up to 4, where erf rounds to 1. */
GG_INLINE float gg_erff(float x) {
  float a = fabsf(x), z = a * a, t = (a > 4 ? 4 : a) - 1, zz = z * z, tt = t * t;
  float near = 0.128379166f + z * ((-0.376126269f + z * 0.112835975f) +
                                   zz * ((-0.0268543288f + z * 0.00518931194f) +
                                         zz * (-0.0008018855f + z * 7.88249713e-5f)));
  float far = -1.84960553f + t * ((-2.63896543f - t * 0.84313674f) +
                                  tt * ((-0.0414192244f + t * 0.0097411331f) +
                                        tt * (-0.00170857261f + t * 0.000153278281f)));
  return copysignf(a < 1 ? a + a * near : 1 - gg_expf(far), x);
}

typedef struct gg_direction {
  float sine, cosine;
} gg_direction;

/* For an angle of a few turns at most: Taylor's series within the nearest quarter turn. */
GG_INLINE gg_direction gg_direction_of(float angle) {
  float rounded = angle * (float)M_2_PI + GG_ROUNDER, n = rounded - GG_ROUNDER;
  float r = angle - n * 0x1.921p0f - n * 0x1.f6ap-13f - n * 0x1.110b46p-26f, z = r * r;
  float sine = r + r * z * (-1.f / 6 + z * (1.f / 120 + z * (-1.f / 5040 + z * (1.f / 362880))));
  float cosine =
      1 + z * (-0.5f + z * (1.f / 24 + z * (-1.f / 720 + z * (1.f / 40320 - z * (1.f / 3628800)))));
  uint32_t quarters = gg_bits_of(rounded);
  return (gg_direction){
      gg_float_of(gg_bits_of(quarters & 1 ? cosine : sine) ^ (quarters & 2) << 30),
      gg_float_of(gg_bits_of(quarters & 1 ? sine : cosine) ^ ((quarters + 1) & 2) << 30)};
}

#endif
