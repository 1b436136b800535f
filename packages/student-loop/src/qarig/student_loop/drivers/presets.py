"""What is known of the common chat frameworks."""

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
