"""The student loop's long runs, and the chat frameworks that it must work on."""

import nox
from sessions.workspace import install, run_tests

FRAMEWORKS = {"gradio": "gradio>=6", "streamlit": "streamlit>=1.69", "chainlit": "chainlit>=2.12"}


@nox.session(name="loop-matrix", venv_backend="none", tags=["nightly"])
def loop_matrix(session: nox.Session) -> None:
    """The whole matrix on the reference tutor, and the loop's other long tests."""
    run_tests(session, "-m", "long", "tests/student_loop")


def _add_session(framework: str, requirement: str) -> None:
    def downstream(session: nox.Session) -> None:
        install(session, requirement, "openai")
        run_tests(session, "tests/downstream/test_chat_frameworks.py", "-k", framework)

    downstream.__doc__ = f"qa loop on a {framework.title()} chat: broken once, healthy 20 times."
    nox.session(name=f"downstream-{framework}", tags=["downstream", "nightly"])(downstream)


for _framework, _requirement in FRAMEWORKS.items():
    _add_session(_framework, _requirement)
