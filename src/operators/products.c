#include "operators/rules.h"
void gg_rule_mm(gg_booking *b) { gg_use_blas(b, GG_CUBLAS); }
void gg_rule_addmm(gg_booking *b) { gg_use_blas(b, GG_CUBLASLT); }
void gg_rule_vector_product(gg_booking *b) { gg_use_blas(b, GG_CUBLAS); }
