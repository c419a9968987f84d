"""From files to the store."""

from shiftaudit.ingest import shards
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.shards import Decoded, Outputs, Shard
from tasks.step import step


@step("read")
def read(shard: Shard) -> Decoded:
    return shards.read_shard(shard)


# `embed` and `score` share one lock for each GPU, which shiftaudit.models.devices holds. Unlike a limit
# on the server, it knows which machine a task is on, and binds the command line too.
@step("embed")
def embed(decoded: Decoded) -> Outputs:
    return shards.embed_shard(decoded)


@step("score")
def score(decoded: Decoded) -> Outputs:
    return shards.score_shard(decoded)


@step("store")
def store(decoded: Decoded, features: Outputs, scores: Outputs) -> Accounting:
    return shards.store_shard(decoded, features, scores)


@step("shard", retries=0)
def ingest_shard(shard: Shard) -> Accounting:
    """The four tasks run in one process, so pixels cross no network and Dask never spills them to disk."""
    decoded = read(shard)
    return store(decoded, embed(decoded), score(decoded))
