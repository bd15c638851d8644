"""Sayso in real editors. CONTRIBUTING.md says how to run these tests."""
