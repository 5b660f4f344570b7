title: LOTOS on top of TRS, adversarial training and DVERGE
settings: {batch_norm: true, clip_pairs: false}
experiments:
  - kind: black-box
    settings: {method: [trs, trs+c1, trs+lotos], arch: [resnet18, dla], dataset: [cifar10, cifar100]}
    outputs:
      - name: table-3
        title: "LOTOS Table 3: with TRS"
        metrics: [accuracy, one_minus_t_rate, black_box_accuracy]
        rows: [arch, metric]
        columns: [dataset, model]
  - kind: black-box
    settings: {method: [adv, adv+c1, adv+lotos], arch: [resnet18, dla]}
    outputs:
      - name: table-6
        title: "LOTOS Table 6: with adversarial training"
        metrics: [accuracy, one_minus_t_rate, black_box_accuracy]
        rows: [arch, metric]
        columns: [model]
  - kind: white-box
    settings:
      method: [trs, trs+c1, trs+lotos, dverge, dverge+c1, dverge+lotos]
      attack: [mora, cascade]
      eps: 0.01
      costly: true
    outputs:
      - name: table-7
        title: "LOTOS Table 7: white-box attacks built for ensembles"
        metrics: [robust_accuracy]
        rows: [attack, objective]
        columns: [modifier]
  - kind: white-box
    settings: {method: [lotos, adv+lotos], attack: [mora, cascade], eps: 0.01, costly: true}
    outputs:
      - name: appendix-b9
        title: "LOTOS appendix B.9: the same attacks on LOTOS, alone and with adversarial training"
        metrics: [robust_accuracy]
        columns: [attack]
  - kind: training
    settings: {method: [orig, lotos, dverge, adv+lotos]}
    outputs:
      - name: appendix-b9-time
        published_as: appendix-b9
        title: "LOTOS appendix B.9: the cost of an epoch"
        metrics: [seconds_per_epoch, time_ratio_to_orig]
