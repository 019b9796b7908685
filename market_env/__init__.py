"""The rules of the market, and the environments that play them."""
