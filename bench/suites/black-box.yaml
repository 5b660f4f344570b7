title: Black-box attacks from separately trained surrogates
settings: {method: [orig, c1, lotos]}
experiments:
  - kind: black-box
    settings: {arch: [resnet18, dla], dataset: [cifar10, cifar100], batch_norm: true, clip_pairs: false}
    outputs:
      - name: table-1
        title: "LOTOS Table 1: ensembles with batch norm"
        metrics: [accuracy, one_minus_t_rate, black_box_accuracy]
        rows: [arch, metric]
        columns: [dataset, model]
  - kind: black-box
    settings: {attack: [pgd, autoattack, mora], costly: true}
    outputs:
      - name: table-10
        title: "LOTOS Table 10: other attacks on the surrogates"
        metrics: [one_minus_t_rate, black_box_accuracy]
        rows: [metric, model]
        columns: [attack]
  - kind: black-box
    settings: {arch: [resnet18, resnet50]}
    outputs:
      - name: table-11
        title: "LOTOS Table 11: a larger network"
        metrics: [one_minus_t_rate, black_box_accuracy, accuracy]
        rows: [metric, model]
        columns: [arch]
