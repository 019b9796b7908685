version: 2
extends: one_lab
description: The flagship's budget owner and its two teams, which share one reward
learners: [finops, product, batch]
reward: team
reward_scale: 0.02
