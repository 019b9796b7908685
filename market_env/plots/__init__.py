"""Pictures of episodes and of training, and the HTML pages that hold them."""
