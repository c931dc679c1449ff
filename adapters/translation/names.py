"""Each vendor takes only some names for a tool. Another name travels as a stand-in, which the client never sees."""

import hashlib
import re

from normalizers.repairs import Repair, Repairs
from normalizers.request.kinds import ChatRequest, Generation


def _stand_in(name: str) -> str:
    """One that every vendor takes, and that still tells the model what the tool does."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"fn_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[-54:]}_{digest}"


def sent_name(name: str, pattern: str, repairs: Repairs) -> str:
    if re.fullmatch(pattern, name) or not repairs.fire(Repair.TOOL_SCHEMA):
        return name
    return _stand_in(name)


def own_name(name: str, request: Generation) -> str:
    if not isinstance(request, ChatRequest) or name in request.functions:
        return name
    return next((own for own in request.functions if _stand_in(own) == name), name)
