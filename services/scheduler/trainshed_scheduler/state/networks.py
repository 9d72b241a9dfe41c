"""Which network an attempt gets."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from trainshed_proto.launch import Allocation
from trainshed_proto.networks import JobNetwork
from trainshed_proto.queues import QueueSettings
from trainshed_scheduler.state.tables import NodeRow

Places = Sequence[tuple[str, Allocation]]  # each replica's node, and what it holds there


async def network_of(
    session: AsyncSession, asked: JobNetwork | None, queue: QueueSettings, places: Places
) -> JobNetwork:
    """The node's, whatever the job and its queue say, if one of its nodes has no other to give."""
    nodes = {node for node, _ in places}
    unwalled = select(NodeRow.name).where(NodeRow.name.in_(nodes), ~NodeRow.private_networks).limit(1)
    return "host" if await session.scalar(unwalled) else chosen_network(asked, queue, places)


def chosen_network(asked: JobNetwork | None, queue: QueueSettings, places: Places) -> JobNetwork:
    if asked == "private" or queue.host_network == "forbidden":
        return "private"
    nodes_with_devices = {node for node, held in places if held.gpus or held.npus}
    is_permitted = asked == "host" and queue.host_network == "permitted"
    return "host" if is_permitted or len(nodes_with_devices) > 1 else "private"


async def node_addresses(session: AsyncSession) -> list[str]:
    """Of every node in every cluster. Private networks close them."""
    rows = await session.execute(select(NodeRow.address, NodeRow.addresses))
    return sorted({each for address, others in rows for each in (address, *others)})
