"""The prompt, token injection, the model folder and the predictor."""
