"""Distances that know about images."""
