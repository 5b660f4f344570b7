from .checkpoints import load as load
from .methods.interface import Batch as Batch
