"""Everything that knows ACP, and the place where Sayso's parts are put together."""
