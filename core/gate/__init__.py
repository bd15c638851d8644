"""Puts actions and questions to a person, under a deadline, and keeps the record."""
