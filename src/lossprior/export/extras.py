"""Other people's libraries, which are installed only on request."""

from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    """Say how to install a library if it is missing."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f'This export needs {module}. In the lossprior folder, run: pip install ".[{extra}]"',
            name=module,
        )
