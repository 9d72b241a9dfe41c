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
) -> tuple[JobNetwork, str]:
    """With a remark for its owner, if it is not the one that they would expect."""
    query = select(NodeRow.name, NodeRow.private_networks, NodeRow.firewall, NodeRow.in_cloud).order_by(NodeRow.name)
    nodes = (await session.execute(query.where(NodeRow.name.in_({node for node, _ in places})))).all()
    if not all(node.private_networks for node in nodes):
        return "host", ""  # it has no other to give
    network = chosen_network(asked, queue, places)
    unguarded = [node.name for node in nodes if node.in_cloud and not node.firewall]
    if network == "host" and unguarded and queue.host_network != "permitted":
        return "private", (
            f"It gets a private network, which is slower and has no RoCE, since node {unguarded[0]} has no firewall "
            "to close its cloud's metadata service. An administrator can run the nodes as root with nftables, or give "
            "the queue `host_network=permitted`."
        )
    return network, ""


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
