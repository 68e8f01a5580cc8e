"""Recipes built on cachewall.py. docs/recipes.md explains them."""
