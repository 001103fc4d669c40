"""Keep a sweep point's table, and free the disk that its vectors take."""

from mpiscar.workflow.context import Context


def execute(context: Context) -> None:
    context.store.drop_vectors()
