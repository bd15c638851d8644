from_conda ntfy
