"""All of Sandlot's own routes, in the order that the OpenAPI document lists them."""

from fastapi import APIRouter

from sandlot_gateway.api import (
    batches,
    browser,
    executions,
    files,
    metrics,
    processes,
    refusals,
    runs,
    sandboxes,
    snapshots,
    templates,
    tenant,
    terminal,
    tickets,
)

router = APIRouter()
for module in (sandboxes, runs, batches, files, tickets, executions, browser, terminal, processes, refusals):
    router.include_router(module.router)
for module in (snapshots, templates, tenant, metrics):
    router.include_router(module.router)
