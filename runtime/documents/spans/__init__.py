"""Protected spans: finding them, hiding them from the model, and putting them back."""
