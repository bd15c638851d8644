"""What is kept on disk: one SQLite file, which is also where Sayso's processes meet."""
