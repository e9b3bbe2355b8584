"""From rows and options to the optimum: starts, solvers and tuning."""
