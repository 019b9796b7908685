version: 2
extends: one_lab
description: Both brokers of the flagship, as a duopoly that chooses its quantities anew for every window
learners: [broker]
market:
  forwards: {windows_ahead: 1, block_windows: 1}
seats:  # nobody else buys blocks
  tenant_0: &no_blocks {params: {stake: 0}}
  tenant_1: *no_blocks
  tenant_2: *no_blocks
  tenant_3: *no_blocks
  tenant_4: *no_blocks
  tenant_5: *no_blocks
  tenant_6: *no_blocks
  tenant_7: *no_blocks
  tenant_8: *no_blocks
  tenant_9: *no_blocks
  tenant_10: *no_blocks
  tenant_11: *no_blocks
  finops_0: {params: {margin: 100, slow_margin: 100}}
