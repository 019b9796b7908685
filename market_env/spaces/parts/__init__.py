"""The parts that spaces are made of, one to a file."""
