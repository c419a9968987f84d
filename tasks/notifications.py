"""From sealed alarms to the people who act on them."""

from shiftaudit.monitor.alarms import untold
from shiftaudit.store import Workspace
from tasks.blocks import load_block, send
from tasks.failures import Mishap, describe
from tasks.step import step


@step("notify")
def notify(workspace: Workspace, block_name: str) -> None:
    block = load_block(block_name)  # Also in a quiet week, so that a wrong name shows before an alarm does.
    with untold(workspace, block_name) as message:
        if message is None:
            return
        try:
            send(block, message.subject, message.body)
        except Exception as error:
            raise Mishap(f"{block_name!r} did not take the alarm ({describe(error)}); it is kept.") from None
