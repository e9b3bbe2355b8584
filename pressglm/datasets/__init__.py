"""The data sets of Goerg (2018), and a simulated cohort that needs no download."""

from pressglm.datasets.public import Mnist, load_iris, load_mnist, load_surgery, load_titanic
from pressglm.datasets.simulated import simulate_surgery

__all__ = ["Mnist", "load_iris", "load_mnist", "load_surgery", "load_titanic", "simulate_surgery"]
