# A first look: scikit-learn's digits and tiny networks. Nothing is downloaded.
threads: 1
stand_ins:
  dataset: {cifar10: digits, cifar100: null}
  arch:
    resnet18: tinynet
    resnet18-plain: tinynet
    resnet50: resnet50-narrow
    dla: dla-narrow
    resnet18+resnet34: tinynet+resnet18-narrow
    resnet18+resnet34+dla: tinynet+resnet18-narrow+dla-narrow
radius_scale: {linf: 2.5}
settings:
  seeds: 1
  surrogate_seeds: 1
  epochs: 24
  epoch_steps: 30
  batch_size: 64
  optimiser: adam
  lr: 0.003
  weight_decay: 0
  decay: linear
  augment: false
  logit_scale: 32
