# The papers' networks on a short schedule, for one GPU. Without batch norm, SGD is slow to start on them.
settings:
  seeds: 1
  surrogate_seeds: 1
  images: 1000
  epochs: 24
  optimiser: adam
  lr: 0.001
  weight_decay: 0
  decay: linear
  logit_scale: 64
cases:
  - when: {suite: leaderboard}
    settings: {images: all}
  - when: {costly: true}
    settings: {images: 500}
  - when: {objective: composite}
    settings: {epochs: 2}
