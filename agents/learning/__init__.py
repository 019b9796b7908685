"""Learning: the Gymnasium environment, RLlib training and exported policies."""
