version: 2
extends: repeated_auction
description: A first-price auction for one GPU, which is worth a new private draw from $0 to $1 in every tick
spaces: auction
seats:
  tenant_0: {tick_value: [0, 1], params: {lowest: 0}}
