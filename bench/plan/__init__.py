"""From a suite, a profile and overrides to cells and the jobs behind them."""
