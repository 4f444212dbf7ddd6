"""What the trainer minimises. An objective gives one microbatch's share of a step's loss and measures."""

from collections.abc import Callable

from torch import Tensor

from training.data.batch import Batch, Counts
from training.model.llama import Llama

# From the step's counts, it gives terms that add up over microbatches and teams. One is named `loss`.
# The ranks of a team get the same batch and give the same terms, which count once.
Objective = Callable[[Llama, Batch, Counts], dict[str, Tensor]]
