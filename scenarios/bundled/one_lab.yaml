version: 2
extends: open_market
description: One lab of the flagship, among scripts, with a small observation and action
spaces: compact
learners: [tenant_0]
reward_scale: 0.05
