"""Starts the system's Chromium, with its own traffic turned off."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from playwright.async_api import Browser, Error, Playwright, async_playwright

from qarig.core import CannotRunError, find_program, temp_folder
from qarig.core.waiting import OverdueError, finish_within
from qarig.student_loop.browser.proxy import BrowserProxy

_LONGEST_TEMP = 28

_UNWANTED = (
    # Each browser context would otherwise start processes that draw a toolbar nobody sees.
    "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIReloadButton",
    "WebUIOmniboxFullPopup,SpareRendererForSitePerProcess",
    # This flag takes the place of Playwright's own, which turns these off.
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,LensOverlay",
    "HttpsFirstBalancedModeAutoEnable,MediaRouter,PaintHolding,SuppressFullscreenFromUnfocusedView",
    "ThirdPartyStoragePartitioning,AvoidCorsURLLoaderRestartOnRedirect,OptimizationHints",
    "NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch,Translate",
)
ARGUMENTS = (
    f"--disable-features={','.join(_UNWANTED)}",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # WebRTC would otherwise go around the proxy.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)


async def _launch(
    playwright: Playwright, nowhere: BrowserProxy, folder: Path, headed: bool
) -> Browser:
    program = find_program("chromium")
    try:
        return await playwright.chromium.launch(
            executable_path=program,
            headless=not headed,
            args=ARGUMENTS,
            env={**os.environ, "TMPDIR": str(folder)},
            proxy=nowhere.settings,
            handle_sigint=False,
        )
    except Error as error:
        hint = " (--headed needs a display)" if headed else ""
        reason = error.message.splitlines()[0]
        raise CannotRunError(f"{program} did not start{hint}: {reason}") from None


@contextlib.asynccontextmanager
async def chromium(*, headed: bool = False) -> AsyncIterator[asyncio.Future[Browser]]:
    """Gives the browser as a future, so that the app can start meanwhile."""
    find_program("chromium")
    # Chromium makes a socket two levels down, and a socket's path has at most 104 bytes.
    short = Path("/tmp") if len(tempfile.gettempdir()) > _LONGEST_TEMP else None
    with temp_folder("chromium", parent=short) as folder:
        # What the browser asks for on its own, outside any context, is refused too.
        async with BrowserProxy(()) as nowhere, async_playwright() as playwright:
            launch = asyncio.ensure_future(_launch(playwright, nowhere, folder, headed))
            try:
                yield launch
            finally:
                # Playwright's driver kills a browser that will not close.
                with contextlib.suppress(Error, OverdueError, CannotRunError):
                    await finish_within((await finish_within(launch, 15)).close(), 10)
