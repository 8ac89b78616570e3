/* The memory rules, by subject. The table in facts.c says which operator has which. */
#ifndef GG_RULES_H
#define GG_RULES_H

#include "operators/operators.h"

typedef void gg_rule(gg_booking *booking);

/* products.c */
gg_rule gg_rule_mm, gg_rule_addmm, gg_rule_vector_product;

#endif
