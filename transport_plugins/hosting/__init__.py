"""Every plugin runs in a child process of its own, so that nothing it does can hold Sayso up."""
