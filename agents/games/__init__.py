"""The named games: bundled scenarios that name their learners, spaces and reward, with known answers."""

GAMES = (
    "repeated_auction",
    "private_values",
    "reserve_price",
    "one_lab",
    "nine_labs",
    "two_brokers",
    "company",
    "open_market",
)
GAME_VERSION = 0  # in each id. It rises whenever a game's rules, scripts or spaces change
