title: What an epoch costs
experiments:
  - kind: training
    settings:
      method: [orig, c1, lotos, trs, trs+c1, trs+lotos, adv, adv+c1, adv+lotos]
      arch: [resnet18, dla]
      batch_norm: true
      clip_pairs: false
    outputs:
      - name: table-4
        title: "LOTOS Table 4: the median epoch"
        metrics: [seconds_per_epoch, time_ratio]
        rows: [arch, metric]
        columns: [model]
