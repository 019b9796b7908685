extends: baseline
description: The same demand on a quarter fewer GPUs
nodes: [{gpu: H100, count: 6, gpus: 8}]
