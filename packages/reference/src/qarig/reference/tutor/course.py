"""The chapters, and the questions that place a learner in one."""

from typing import NamedTuple


class Chapter(NamedTuple):
    concept_id: str
    title: str
    exercise: str


class Question(NamedTuple):
    id: str
    concept_id: str
    prompt: str
    choices: tuple[str, ...]
    correct: int


CHAPTERS = (
    Chapter("variable", "变量与表达式", "把两个数存进变量，再打印它们的和。"),
    Chapter("condition", "条件判断", "读入一个整数，打印它是奇数还是偶数。"),
    Chapter("loop", "循环", "用循环求出 1 到 100 的和。"),
    Chapter("list", "列表与字典", "统计一句话里每个词出现的次数。"),
    Chapter("function", "函数", "写一个函数，返回列表里第二大的数。"),
)
QUESTIONS = (
    Question("q_1", "variable", "执行 x = 3 和 x = x + 2 之后，x 是多少？", ("5", "3", "32"), 0),
    Question(
        "q_2", "condition", "哪个表达式的值是 True？", ("3 > 2 and 2 > 1", "not 1", "0 == 1"), 0
    ),
    Question("q_3", "loop", "for i in range(3) 的循环体执行几次？", ("2 次", "3 次", "4 次"), 1),
    Question("q_4", "list", "[10, 20, 30][-1] 的值是什么？", ("10", "报错", "30"), 2),
)
LEVELS = ("入门", "入门", "基础", "基础", "进阶")
