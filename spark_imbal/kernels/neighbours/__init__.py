"""Distances, nearest neighbours and new rows between them."""
