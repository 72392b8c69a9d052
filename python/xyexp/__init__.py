"""Results of xyexp as DataFrames and arrays, and the job of a plugin.

`open` is for notebooks and scripts, and `job` for plugins. All that is decided is decided by the `xyexp` command.
"""

from ._command import Error
from ._configurations import Configurations
from ._job import Input, Job, job
from ._study import Study, open

__all__ = ["Configurations", "Error", "Input", "Job", "Study", "job", "open"]
