"""What a line of a page says, in English or Chinese, apart from its layout."""

import re

_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
_SPEAKERS = (
    "you|me|user|human|student|q|a|bot|chatbot|assistant|ai|agent|tutor|model|answer|reply|response"
    "|你|我|用户|助手|助理|导师|机器人|回答"
)
_SPEAKER = re.compile(rf"(?i)^\W*(?:{_SPEAKERS})\s*(?:[:：>›»]|\W*$)")
_TIME = re.compile(r"(?i)\b\d{1,2}:\d\d(?::\d\d)?\s*(?:[ap]m)?|\bjust now\b|刚刚")
_DOING = "thinking|typing|loading|generating|working|sending|connecting|processing|waiting"
_WAITING = re.compile(
    rf"(?i)\W*(?:(?:\w+ is )?(?:{_DOING})|please wait|正在\w{{1,6}}|\w{{2,3}}中|请稍[候等])\W*"
    rf"|\W*(?:\w+ ){{0,3}}(?:{_DOING}|searching|正在\w+)(?: \w+){{0,4}} ?(?:…|\.\.\.)"
)
_NAME_ALONE = re.compile(r"\W*\w+(?: \w+)?\s*[:：]")
_RECEIPT = re.compile(
    r"(?i)\W*(?:sent|delivered|read|seen|ready|done|copy|copied|已发送|复制)\W*|#\d+"
)
_NOTHING = re.compile(r"(?i)\W*(?:undefined|null|none|nan|object object)*\W*")
_FAILURE = re.compile(
    r"(?i)^\W*(?:\w*error|exception)\s*(?:[:：!]|\d{3}|$)|something went wrong|failed to fetch"
    r"|an error (?:has )?occurred|internal server error|network ?error|request failed"
    r"|connection (?:error|lost)|^\W*(?:系统)?(?:错误|出错了?)[:：，]|请求失败|服务(?:暂时)?不可用"
)
_RAW = re.compile(
    r"Traceback \(most recent|Traceback:|\bat \S+ \(\S+:\d+:\d+\)|\[object Object\]"
    r"|^\W*undefined\W*$|Unexpected token|Cannot read properties"
)
_TROUBLE = re.compile(
    r"(?i)error|fail|wrong|sorry|unavailable|unable|could ?n.t|could not|can.?not|try again|retry"
    r"|interrupt|incomplete|cut (?:off|short)|truncat|lost|dropped|disconnect|ended|not sent|⚠"
    r"|错误|出错|失败|抱歉|重试|中断|不完整|未完成|不可用|无法|没能|断开|连不上"
)
_TOO_LONG = re.compile(r"(?i)too (?:long|large)|limit|maximum|at most|\bmax\b|过长|太长|上限|最多")


def words(text: str) -> list[str]:
    """Each Chinese character is a word."""
    return _WORD.findall(text.lower())


def letters(text: str) -> str:
    """What survives Markdown, wrapping and letter case."""
    return "".join(words(text))


def bare(text: str) -> str:
    """Without the speaker's name and the time."""
    return _SPEAKER.sub("", _TIME.sub("", text).strip(" []()·-")).strip()


def is_waiting(text: str) -> bool:
    return len(text) < 60 and _WAITING.fullmatch(text) is not None


def says_nothing(text: str) -> bool:
    """Punctuation, a receipt, or what a program prints in place of a missing value."""
    return len(text) < 60 and bool(_NOTHING.fullmatch(text) or _RECEIPT.fullmatch(text))


def is_name(text: str) -> bool:
    return _NAME_ALONE.fullmatch(text) is not None


def is_failure(text: str) -> bool:
    return len(text) < 300 and _FAILURE.search(text) is not None


def tells_of_trouble(text: str) -> bool:
    """Looser than `is_failure`, for when something is known to have gone wrong."""
    return _TROUBLE.search(text) is not None


def is_raw_error(text: str) -> bool:
    """Meant for a programmer, not for a user."""
    return _RAW.search(text[:5000]) is not None


def names_a_limit(text: str) -> bool:
    return _TOO_LONG.search(text) is not None
