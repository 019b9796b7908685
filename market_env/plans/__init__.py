"""What scripts and learners' actions share: turning an intention into well-formed orders."""
