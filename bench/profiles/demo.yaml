# A first look: scikit-learn's digits and tiny networks. Nothing is downloaded.
threads: 1
stand_ins:
  dataset: {cifar10: digits, cifar100: null}
  mal: {0: 0.3}  # at 0 these small networks underfit
  arch:
    resnet18: tinynet
    resnet18-plain: tinynet
    resnet50: resnet50-narrow
    dla: dla-narrow
    resnet18+resnet34: tinynet+resnet18-narrow
    resnet18+resnet34+dla: tinynet+resnet18-narrow+dla-narrow
radius_scale: {linf: 2.5, l1: 0.25}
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
  adv.steps: 3
  dverge.steps: 3
  dverge.eps: 0.2
  robust.steps: 3
  composite.steps: 3
  ensemble-adv.eps: 0.1
  cw.rounds: 2
cases:
  - when: {costly: true}
    settings: {images: 36}
  - when: {batch_norm: true}
    settings: {epochs: 10, logit_scale: 8}
  # On 8 x 8 images the deep networks' time goes by the layer, not by the pixel.
  - when: {arch: [dla, resnet50, resnet18+resnet34, resnet18+resnet34+dla]}
    settings: {epochs: 6, epoch_steps: 20, pgd.steps: 20}
  - when: {adv.norm: [null, linf]}
    settings: {adv.eps: 0.1}
  - when: {objective: composite}
    settings: {epochs: 3}
