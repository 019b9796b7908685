"""The viewer: one episode, tick by tick, in a notebook or as a page."""
