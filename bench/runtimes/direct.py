"""The runtimes that take the model as it is, with no hints and no export."""

from bench.contender import Contender
from bench.workloads import WORKLOADS


def eager(name: str) -> Contender:
    workload = WORKLOADS[name]
    return Contender(workload.module(), workload.inputs())


def with_nock(name: str) -> Contender:
    import nock  # Here, so that the peers can be built without it.

    workload = WORKLOADS[name]
    fast = nock.compile(workload.module())
    return Contender(fast, workload.inputs(), fallback_operators=lambda: fast.stats().fallback_ops)
