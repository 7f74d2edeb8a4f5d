"""Running text: its sentences go to the model, and its layout stays."""
