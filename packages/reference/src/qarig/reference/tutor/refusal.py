"""How the tutor says no."""


class Refusal(Exception):
    """An error that the page can show."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"code": code, "message": message, "retryable": status in (429, 503)}
