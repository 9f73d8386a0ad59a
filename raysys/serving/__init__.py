"""The HTTP API on Ray Serve: an ingress, and deployments around the predictor and the imputer."""
