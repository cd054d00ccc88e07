"""The impute task: add the confounder's posterior to each log, and pool its rows."""

import pyarrow as pa

from cope.core.pooling import pooled
from cope.core.transitions import Transitions
from cope.environments.protocol import Oracle
from cope.logs.layout import Layout
from cope.logs.load import Log, load_log
from cope.tasks.seeds import for_each_seed, simulated_logs, stored_values
from cope.tasks.stage import Job, Reference, stage

SIMULATED = Layout(ends="cut", keep_numbers=True)


@stage("impute")
def impute(job: Job, logs: Reference, oracle: Oracle) -> Reference:
    """Later stages read only the pooled transitions, however the log ordered its rows."""

    def imputed(log: Log | pa.Table) -> Transitions:
        loaded = log if isinstance(log, Log) else load_log(log, SIMULATED)
        return pooled(oracle.impute(loaded.transitions))

    read = simulated_logs if logs.path.parent.name == "simulate" else stored_values
    return job.save(for_each_seed(imputed, read(logs.path)))
