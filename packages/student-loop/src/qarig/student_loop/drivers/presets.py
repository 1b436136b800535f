"""What is known of the common chat frameworks."""

from qarig.core import Clue
from qarig.student_loop.browser.tab import Preset
from qarig.student_loop.settings import ChatSettings

PRESETS = {
    "Gradio": Preset(
        ".gradio-container [role=log]",
        ChatSettings(reply="[data-testid=bot]", error=".toast-body.error, span.error"),
    ),
    "Streamlit": Preset(
        "[data-testid=stApp]",
        ChatSettings(
            error="[data-testid=stException], [data-testid=stAlertContentError]",
            busy="[data-test-script-state=running], [data-test-script-state=rerunRequested]",
            # The header's Stop ends the whole script, and is no part of the chat.
            stop="[data-testid=stChatInputStopButton]",
        ),
    ),
    "Chainlit": Preset(
        "#message-composer #chat-input",
        ChatSettings(
            input="#chat-input",
            reply="[data-step-type=assistant_message]",
            busy="#stop-button",
            stop="#stop-button",
        ),
    ),
}

_STREAMLIT = "--server.port {{port}} --server.address 127.0.0.1 --server.headless true"
START_CLUES = [
    Clue("*.py", pattern, {"start": start})
    for pattern, start in (
        (r"(?m)^(import|from) gradio", "GRADIO_SERVER_PORT={{port}} python {path}"),
        (r"\.chat_input\(", "streamlit run {path} " + _STREAMLIT),
        (r"\.on_message\b", "chainlit run {path} --port {{port}} --headless"),
    )
]
"""How `qa init` knows each framework in a project, and starts it."""
