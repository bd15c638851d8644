"""Language models behind one interface, with one file a wire format."""
