extends: baseline
description: No brokers, and two rivals change their behaviour halfway
seats:
  broker_0: null
  broker_1: null
  tenant_1: {shift: {tick: 48, strategy: cost_sensitive, params: {multiple: 0.6, patience: 0.9, running: 1}}}
  tenant_2: {shift: {tick: 48, strategy: urgent, params: {multiple: 1.5, urgency: 1.5, running: 1.5}}}
