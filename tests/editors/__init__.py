"""Sayso in real editors. docs/editors.md says how to run these tests."""
