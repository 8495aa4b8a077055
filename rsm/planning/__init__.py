"""Results in, next runs out. No input or output happens here, and no clock is read."""
