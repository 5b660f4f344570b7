# CIFAR on a laptop: small networks and short schedules. Later cases override earlier ones.
threads: 1
stand_ins:
  mal: {0: 0.3}  # at 0 these small networks underfit
  arch:
    resnet18: smallnet
    resnet18-plain: smallnet
    resnet50: resnet50-mini
    dla: dla-mini
    resnet18+resnet34: resnet18-mini+resnet34-mini
    resnet18+resnet34+dla: resnet18-mini+resnet34-mini+dla-mini
settings:
  seeds: 3
  surrogate_seeds: 1
  images: 1000
  epochs: 8
  batch_size: 64
  optimiser: adam
  lr: 0.002
  weight_decay: 0
  decay: linear
  logit_scale: 32
cases:
  - when: {method: lotos, mal: [0, 0.5]}
    settings: {seeds: 1}
  - when: {batch_norm: true}
    settings: {seeds: 1, logit_scale: 4, lr: 0.004}
  # Side studies have their own baselines, and get a part of the training.
  - when:
      - {suite: [ablations, ensemble-size, heterogeneous, spectra]}
      - {suite: clipping, kind: transfer}
    settings: {seeds: 1, epochs: 6, epoch_steps: 175}
  - when:
      - {suite: [black-box, leaderboard, prior-methods], batch_norm: true}
      - {suite: black-box, arch: resnet50}
    settings: {seeds: 1, epochs: 6, epoch_steps: 250}
  - when: {suite: black-box}
    settings: {seeds: 3}
  - when: {suite: [ablations, clipping, heterogeneous], kind: transfer}
    settings: {images: 500, pgd.steps: 20}
  # Bounded together with its convolution, batch norm no longer restores the scale.
  - when: {suite: clipping, batch_norm: true}
    settings: {logit_scale: 32}
  - when:
      - {suite: [leaderboard, prior-methods], objective: [trs, adv, dverge]}
      - {suite: robust-ensembles}
    settings: {epochs: 2, epoch_steps: 320, adv.steps: 2, dverge.steps: 3, robust.steps: 2, composite.steps: 2}
  - when: {suite: robust-ensembles}
    settings: {images: 500, cw.steps: 40, cw.rounds: 2}
  - when: {suite: robust-ensembles, objective: composite}
    settings: {epochs: 1, epoch_steps: 200, lr: 0.001}
  - when: {suite: [prior-methods, timing], kind: training}
    settings: {epochs: 9, epoch_steps: 30, adv.steps: 2, dverge.steps: 3}
  - when: {suite: leaderboard, batch_norm: true}
    settings: {images: 500}
  - when: {protocol: as-published}
    settings: {images: 250}
  - when: {costly: true, kind: white-box}
    settings: {images: 100}
