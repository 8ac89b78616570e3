#include "base/tree.h"

#include <stdbool.h>

static bool less(const gg_key *a, const gg_key *b) {
  for (int i = 0; i < GG_KEY_PARTS; i++)
    if (a->part[i] != b->part[i]) return a->part[i] < b->part[i];
  return false;
}

static uint64_t priority(const gg_node *node) {
  uint64_t bits = (uintptr_t)node * 0x9E3779B97F4A7C15u;
  return (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u;
}

static gg_node **step(gg_node *from, const gg_key *key) {
  return less(key, &from->key) ? &from->left : &from->right;
}

void gg_tree_insert(gg_tree *tree, gg_node *node, gg_key key) {
  node->key = key;
  gg_node **link = &tree->root;
  while (*link && priority(*link) > priority(node)) link = step(*link, &key);

  gg_node *rest = *link, **smaller = &node->left, **larger = &node->right;
  while (rest) {
    if (less(&rest->key, &key)) {
      *smaller = rest;
      smaller = &rest->right;
      rest = rest->right;
    } else {
      *larger = rest;
      larger = &rest->left;
      rest = rest->left;
    }
  }
  *smaller = *larger = NULL;
  *link = node;
}

void gg_tree_remove(gg_tree *tree, gg_node *node) {
  gg_node **link = &tree->root;
  while (*link != node) link = step(*link, &node->key);

  gg_node *left = node->left, *right = node->right;
  while (left && right) {
    if (priority(left) > priority(right)) {
      *link = left;
      link = &left->right;
      left = left->right;
    } else {
      *link = right;
      link = &right->left;
      right = right->left;
    }
  }
  *link = left ? left : right;
}

static gg_node *first_from(const gg_tree *tree, const gg_key *key, bool or_equal) {
  gg_node *best = NULL;
  for (gg_node *node = tree->root; node;) {
    bool beyond = or_equal ? !less(&node->key, key) : less(key, &node->key);
    if (beyond) best = node;
    node = beyond ? node->left : node->right;
  }
  return best;
}

void *gg_tree_at_least(const gg_tree *tree, gg_key key) { return first_from(tree, &key, true); }

void *gg_tree_above(const gg_tree *tree, gg_key key) { return first_from(tree, &key, false); }

void *gg_tree_below(const gg_tree *tree, gg_key key) {
  gg_node *best = NULL;
  for (gg_node *node = tree->root; node;) {
    bool before = less(&node->key, &key);
    if (before) best = node;
    node = before ? node->right : node->left;
  }
  return best;
}
