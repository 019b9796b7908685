version: 2
extends: private_values
description: A second-price auction with private values, in which the house sets the reserve and earns the rent
learners: [tenant, house]
market: {mechanism: uniform}
seats:
  tenant_0: {strategy: truthful}
  house_0: {strategy: fixed_reserve, params: {price: 0.5}}
