/* An intrusive ordered set (a treap): it never allocates, and takes logarithmic time. */
#ifndef GG_TREE_H
#define GG_TREE_H

#include <stddef.h>
#include <stdint.h>

enum { GG_KEY_PARTS = 4 };

/* Compared part by part. Keys are unique within a tree. */
typedef struct gg_key {
  uint64_t part[GG_KEY_PARTS];
} gg_key;

/* Make it the first member of its owner, so that the two pointers convert. */
typedef struct gg_node {
  struct gg_node *left, *right;
  gg_key key;
} gg_node;

typedef struct gg_tree {
  gg_node *root;
} gg_tree;

void gg_tree_insert(gg_tree *tree, gg_node *node, gg_key key);
void gg_tree_remove(gg_tree *tree, gg_node *node);

/* Each returns the owner of the nearest node, or NULL. */
void *gg_tree_at_least(const gg_tree *tree, gg_key key);
void *gg_tree_above(const gg_tree *tree, gg_key key);
void *gg_tree_below(const gg_tree *tree, gg_key key);

static inline void *gg_tree_first(const gg_tree *tree) {
  return gg_tree_at_least(tree, (gg_key){{0}});
}

#endif
