"""Times rival routes on the device, to find where each is the faster."""
