title: Members of different architectures
settings: {method: [orig, c1, lotos], layers: first}
experiments:
  - kind: transfer
    settings: {arch: resnet18+resnet34+dla, batch_norm: true, clip_pairs: false}
    outputs:
      - name: figure-4
        title: "LOTOS Figure 4: three architectures, with batch norm"
        form: curves
        metrics: [member_accuracy, member_robust_if_correct, t_rate]
  - kind: transfer
    settings: {arch: resnet18+resnet34}
    outputs:
      - name: figure-9
        title: "LOTOS Figure 9: two architectures, without batch norm"
        form: curves
        metrics: [member_accuracy, member_robust_if_correct, t_rate]
