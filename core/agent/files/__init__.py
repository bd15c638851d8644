"""Reading, changing and finding files, on the disk or in the editor's buffers."""
