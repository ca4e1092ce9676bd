import asyncio

from sandlot_protocol.tasks import spawn


def test_a_background_task_that_dies_is_reported_by_name(caplog):
    async def fail():
        raise ValueError("why")

    async def main():
        await asyncio.wait([spawn("doomed", fail())])

    asyncio.run(main())
    assert [(record.message, str(record.exc_info[1])) for record in caplog.records] == [("Task 'doomed' died", "why")]
