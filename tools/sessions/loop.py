"""The student loop's long runs, and the chat frameworks that it must work on."""

import nox
from sessions.workspace import install, install_npm, run_tests

FRAMEWORKS = {
    "gradio": "gradio>=6",
    "streamlit": "streamlit>=1.69",
    "chainlit": "chainlit>=2.12",
    "nicegui": "nicegui>=4.2",
    "adk_web": "google-adk>=2.17",
}
USE_CHAT = (
    *("ai@6", "@ai-sdk/openai@3", "@ai-sdk/react@3", "zod@4"),
    *("react@19", "react-dom@19", "react-markdown@10", "vite@8", "@vitejs/plugin-react@6"),
)
_TESTS = "tests/downstream/test_chat_frameworks.py"


@nox.session(name="loop-matrix", venv_backend="none", tags=["nightly"])
def loop_matrix(session: nox.Session) -> None:
    """The whole matrix on the reference tutor, and the loop's other long tests."""
    run_tests(session, "-m", "long", "tests/student_loop")


@nox.session(name="downstream-use-chat", tags=["downstream", "nightly"])
def use_chat(session: nox.Session) -> None:
    """qa loop on a Vercel useChat app, 10 times or QA_RUNS_IN_A_ROW."""
    install(session)
    session.env["USE_CHAT_MODULES"] = str(install_npm(session, *USE_CHAT) / "node_modules")
    run_tests(session, _TESTS, "-k", "use_chat")


def _add_session(framework: str, requirement: str) -> None:
    def downstream(session: nox.Session) -> None:
        install(session, requirement, "openai")
        run_tests(session, _TESTS, "-k", framework)

    downstream.__doc__ = f"qa loop on a chat built with {framework}, 10 times or QA_RUNS_IN_A_ROW."
    name = f"downstream-{framework.replace('_', '-')}"
    nox.session(name=name, tags=["downstream", "nightly"])(downstream)


for _framework, _requirement in FRAMEWORKS.items():
    _add_session(_framework, _requirement)
