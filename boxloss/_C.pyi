from typing import Any

losses: list[str]
threaded: bool
cpu_backends: dict[str, Any]
cuda_backend: Any | None
cuda_build: str

def cuda_problem() -> str: ...
