/* Philox4x32-10, from "Parallel Random Numbers: As Easy as 1, 2, 3" by Salmon, Moraes, Dror and
 * Shaw (2011). Written once for plain words and for vectors of them. */
#ifndef GG_PHILOX_H
#define GG_PHILOX_H

#include <stdint.h>

#define GG_PRODUCT(word, factor) ((uint64_t)(word) * (factor))

/* Turns the counter (a, b, c, d), of type `word`, into four random words. `product` multiplies the
 * low 32 bits of one by a constant, and gives a `long_word`. */
#define GG_PHILOX_ROUNDS(word, long_word, product, seed, a, b, c, d)               \
  _Pragma("GCC unroll 10") for (uint32_t round = 0; round < 10; round++) {         \
    long_word of_a = product(a, 0xD2511F53u), of_c = product(c, 0xCD9E8D57u);      \
    a = (word)(of_c >> 32) ^ b ^ ((uint32_t)(seed) + round * 0x9E3779B9u);         \
    c = (word)(of_a >> 32) ^ d ^ ((uint32_t)((seed) >> 32) + round * 0xBB67AE85u); \
    b = (word)of_c;                                                                \
    d = (word)of_a;                                                                \
  }

#endif
