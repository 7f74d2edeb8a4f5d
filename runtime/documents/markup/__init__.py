"""HTML and XML: whole sentences are translated, and the tags go back around the right words."""
