from ..api.settings import active_gpu

__all__ = ["active_gpu"]
