# CIFAR on a laptop: small networks and short schedules.
threads: 1
stand_ins:
  mal: {0: 0.3}  # at 0 these small networks underfit
  arch:
    resnet18: smallnet
    resnet18-plain: smallnet
    resnet50: resnet50-narrow
    dla: dla-narrow
    resnet18+resnet34: resnet18-narrow+resnet34-narrow
    resnet18+resnet34+dla: resnet18-narrow+resnet34-narrow+dla-narrow
settings:
  seeds: 1
  surrogate_seeds: 1
  images: 1000
  epochs: 8
  batch_size: 64
  optimiser: adam
  lr: 0.002
  weight_decay: 0
  decay: linear
  logit_scale: 32
