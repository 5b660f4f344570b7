# The papers' networks on a short schedule, for one GPU.
settings:
  seeds: 1
  surrogate_seeds: 1
  images: 2000
  epochs: 18
  lr: 0.05
  decay: linear
cases:
  - when: {costly: true}
    settings: {images: 500}
  - when: {objective: composite}
    settings: {epochs: 2, lr: 0.01}
