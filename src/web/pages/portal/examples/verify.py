# pip install standardwebhooks
from standardwebhooks import Webhook


def verify(secret: str, body: bytes, headers: dict[str, str]) -> object:
    """Returns the payload, or raises if the request is not genuine."""
    return Webhook(secret).verify(body, headers)
