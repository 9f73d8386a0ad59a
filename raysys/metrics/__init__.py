"""AUC, log loss and accuracy, with intervals."""
