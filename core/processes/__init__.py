"""Child processes that cannot outlive Sayso. What differs between platforms is kept here."""
