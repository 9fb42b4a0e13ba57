from typing import Any

Settings: Any
losses: dict[str, dict[str, Any]]
threaded: bool
cpu_backends: dict[str, Any]
cuda_backend: Any | None
cuda_build: str
why_no_cuda: str

def cuda_problem() -> str: ...
