"""Getting started: `sayso setup`, `install` and `doctor`."""
