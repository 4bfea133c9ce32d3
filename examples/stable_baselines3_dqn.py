"""Stable-Baselines3's DQN, in PyTorch, on a short cycle of two games.

pip install stable-baselines3
python examples/stable_baselines3_dqn.py runs/sb3
"""

import sys

import gymnasium
from stable_baselines3 import DQN

from plasticity_dopamine.integrations.gymnasium import RecordRun

games = gymnasium.make(
    "SwitchingALE-v0", tasks=["Breakout", "Asterix"], frames_per_visit=2_000, num_cycles=2
)
clipped = gymnasium.wrappers.ClipReward(RecordRun(games, sys.argv[1], agent="SB3 DQN"), -1, 1)
agent = DQN("CnnPolicy", clipped, buffer_size=2_000, learning_starts=500, seed=0)
agent.learn(games.unwrapped.total_steps)
clipped.close()
