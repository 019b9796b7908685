version: 2
extends: one_lab
description: All nine labs of the flagship. Each gains by outbidding the others, and all gain if none does
learners: [lab]
