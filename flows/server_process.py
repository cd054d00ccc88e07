"""The process of the private server. It ends when its parent does, even if that is killed."""

import asyncio
import os
import shutil
import sys
import threading

from cope.flows.server import HOST


def _exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


async def _serve(port: int) -> None:
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    # A new database needs today's tables, not the history of migrations that led to them.
    database = provide_database_interface()
    async with (await database.engine()).begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(CreateTable(table))
            for index in table.indexes:
                if index.unique:  # Upserts need these. The rest only speed up long histories.
                    await connection.execute(CreateIndex(index, if_not_exists=True))
    app = create_app(ephemeral=True, webserver_only=True, final=True)
    await uvicorn.Server(uvicorn.Config(app, HOST, port, log_level="error")).serve()


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(_serve(int(sys.argv[1])))
