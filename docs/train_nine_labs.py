"""Nine labs learn to bid, with one shared policy: python train_nine_labs.py ITERATIONS"""

import sys

import agents

algorithm = agents.ppo_config("nine_labs").debugging(seed=0).build_algo()
for _ in range(int(sys.argv[1])):
    print(algorithm.train()["env_runners"]["episode_return_mean"])
algorithm.policy().save("nine_labs.safetensors")
