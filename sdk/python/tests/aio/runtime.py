"""What a test does in asyncio's own idiom."""

import asyncio
import contextlib


def run(main):
    asyncio.run(main())


async def pause():
    await asyncio.sleep(0.02)


async def side_by_side(*functions):
    return await asyncio.gather(*(function() for function in functions))


async def interrupt(function, when):
    """Cancel the task that runs `function` once `when` has returned, and report whether it ended by that."""
    task = asyncio.create_task(function())
    await when()
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
    return task.cancelled()
