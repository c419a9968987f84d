"""Find and make notification blocks. `shiftaudit notify` runs this module, with a URL on standard input."""

import sys

from prefect import get_client
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import AppriseNotificationBlock, CustomWebhookNotificationBlock
from pydantic import SecretStr

from shiftaudit.errors import ShiftAuditError
from tasks.failures import describe


class AppriseUrl(AppriseNotificationBlock):
    """Any Apprise URL, such as mailtos:// for a mail server. Prefect's own e-mail block needs SendGrid."""

    _block_type_name = "Apprise URL"
    _block_type_slug = "apprise-url"


def load_block(name: str) -> NotificationBlock:
    """By `name`, or by `type/name` where blocks of two types share one."""
    kind, _, bare = name.strip().lower().rpartition("/")
    slugs = [slug for slug in _slugs(bare) if kind in ("", slug.partition("/")[0])]
    if len(slugs) != 1:
        remedy = f"write {' or '.join(slugs)}" if slugs else "make it with `shiftaudit notify`"
        raise ShiftAuditError(f"The server has {len(slugs)} notification blocks named {name!r}; {remedy}.")
    block = Block.load(slugs[0])
    assert isinstance(block, NotificationBlock)
    return block


def send(block: NotificationBlock, subject: str, body: str) -> None:
    with block.raise_on_failure():
        block.notify(body, subject)  # type: ignore[unused-coroutine]  # Outside a loop, it is not one.


def save_block(name: str, url: str) -> None:
    """Only an address that takes a test message is saved. It replaces any block of that name."""
    block: NotificationBlock
    if url.lower().startswith(("http://", "https://")):
        # A webhook's URL is its password, and only `secrets` are hidden on the server's pages.
        block = CustomWebhookNotificationBlock.model_validate(
            {
                "name": name,
                "url": "{{url}}",
                "secrets": {"url": url},
                "json_data": {"subject": "{{subject}}", "text": "{{body}}"},
            }
        )
    else:
        if url.lower().startswith("mailto"):  # Mail is HTML by default, which runs the lines together.
            url += f"{'&' if '?' in url else '?'}format=text"
        block = AppriseUrl(url=SecretStr(url), notify_type="warning")
    send(block.model_copy(deep=True), "shiftaudit: test message", "This is a test. Alarms will arrive here.")
    block.save(name, overwrite=True)
    for slug in set(_slugs(name)) - {f"{block.get_block_type_slug()}/{name}"}:
        Block.delete(slug)


def _slugs(name: str) -> list[str]:
    wanted = {
        "block_documents": {"name": {"any_": [name]}},
        "block_schemas": {"block_capabilities": {"all_": ["notify"]}},
    }
    with get_client(sync_client=True) as client:
        found = client.request("POST", "/block_documents/filter", json=wanted).json()
    return sorted(f"{document['block_type']['slug']}/{name}" for document in found)


if __name__ == "__main__":
    try:
        save_block(sys.argv[1], input().strip())
    except Exception as error:
        sys.exit(describe(error))
