"""Typed settings: where they live, how they are read and how they are edited."""
