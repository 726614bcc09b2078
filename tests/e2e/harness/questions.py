"""The questions of a sandbox whose policy asks."""

from .server import eventually


def questions(box):
    return box.get("/network-questions").ok()["data"]


def await_question(box):
    return eventually(lambda: questions(box))[0]


def answer(box, question, choice):
    return box.post(f"/network-questions/{question['id']}:answer", {"answer": choice})
