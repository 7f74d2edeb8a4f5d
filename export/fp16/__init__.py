"""Half precision, for a GPU. There a step's time goes on launches, so operators are fused too."""
