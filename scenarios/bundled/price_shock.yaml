extends: baseline
description: The reserve price jumps to $4.50 for six hours, at an uncertain time
market:
  reserve: {mean: 1, steps: [[21600, 4.5], [43200, 1]], jitter_s: 28800}
