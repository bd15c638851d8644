"""Adding Sayso to an editor's settings, from the files in `editor-configs`."""
