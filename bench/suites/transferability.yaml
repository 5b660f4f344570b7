title: Transfer between the members of an ensemble
experiments:
  - kind: transfer
    settings:
      method: [orig, c1, lotos]
      mal: [0, 0.5, 0.8]
      targeted: true
    outputs:
      - name: transferability
        title: Accuracy and transferability at the end of training
        metrics: [member_accuracy, member_robust, member_robust_if_correct, t_rate, targeted_t_rate, ensemble_accuracy]
      - name: figure-2
        title: "LOTOS Figure 2: accuracy, robustness and transfer over training"
        form: curves
        metrics: [member_accuracy, member_robust_if_correct, t_rate]
      - name: heat-map
        title: T_rate from each member to each other
        form: heat-map
        metrics: [t_rate]
  # In pixel units the paper's 0.04 breaks every member on CIFAR, so its robust accuracies tell nothing.
  - kind: transfer
    settings:
      method: [orig, c1, lotos]
      mal: [0, 0.5, 0.8]
      eps: 0.008
    outputs:
      - name: small-radius
        title: A second radius
        rows: [eps, model]
        metrics: [member_robust, member_robust_if_correct, t_rate]
