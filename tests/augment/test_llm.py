import json
import logging
import os
import re

import pytest
from msgspec.structs import replace

from run import augment as command
from tests.chat_server import completion, serving
from vhda_jax.augment import Server, augment, llm
from vhda_jax.augment.base import Request
from vhda_jax.augment.llm.proofreading import fault_of_content, fault_of_form, is_read_back
from vhda_jax.augment.templates import TemplateBank
from vhda_jax.core.chat import Reply
from vhda_jax.core.errors import UserError
from vhda_jax.corpus import Act, Corpus, Turn, read_dialogs
from vhda_jax.corpus.dialog import user_turns
from vhda_jax.evaluation import Plan
from vhda_jax.evaluation.experiment.jobs import DIALOGS, jobs_of, set_up
from vhda_jax.evaluation.experiment.recipe import recipe_of
from vhda_jax.trackers import TrainedTracker
from vhda_jax.verify import check

MARK = "Please note"


def obedient(asked):
    """Says the plan's points one after another."""
    points = asked["messages"][-1]["content"].partition("Customer's points: ")[2]
    return completion(MARK + ", " + re.sub('[:"]', "", points) + ".")


@pytest.fixture(autouse=True)
def reader(request, monkeypatch, tmp_path):
    """It reads every turn right, but for those that ask for the price."""

    def read(turn):
        return replace(turn, acts=tuple(act for act in turn.acts if act != Act("request", "price")))

    def predict(dialogs):
        return tuple(replace(each, turns=tuple(map(read, each.turns))) for each in dialogs)

    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(llm, "train_reader", lambda *_: TrainedTracker(predict))


def written(corpus, server, num=40, **options):
    return list(
        augment(corpus, method="llm", num=num, server=Server(base_url=server.url), **options)
    )


def test_only_the_users_words_change_and_a_turn_that_fails_keeps_its_own(sample, caplog):
    planned = list(augment(sample, method="mix", num=40))
    with serving(obedient) as server, caplog.at_level(logging.INFO, "vhda_jax"):
        dialogs, paid = written(sample, server), len(server.asked)
        assert written(sample, server) == dialogs
        assert len(server.asked) == paid
    pairs = [
        p for a, b in zip(planned, dialogs, strict=True) for p in zip(a.turns, b.turns, strict=True)
    ]
    assert all(replace(a, text=b.text) == b for a, b in pairs)
    changed = [b for a, b in pairs if a.text != b.text]
    assert len(changed) > len(user_turns(dialogs)) / 5
    assert all(turn.speaker == "user" and turn.text.startswith(MARK) for turn in changed)
    assert not any(Act("request", "price") in turn.acts for turn in changed)
    assert len(list(check(dialogs, sample))) <= len(list(check(planned, sample)))
    assert f"asked for {paid}, and {len(changed)} (" in caplog.text
    assert "the tracker read another state" in caplog.text
    assert f"{10 * paid:,} tokens used" in caplog.text


@pytest.mark.parametrize("text", ["", "Sure! Here it is:\n\nHello", "I want a pizza for 12."])
def test_the_command_fails_and_writes_nothing_if_almost_nothing_passes(text, tmp_path, capsys):
    with serving(lambda _: completion(text)) as server, pytest.raises(SystemExit, match=r"^2$"):
        flags = "--dataset sample --method llm --num 5000 --out new.jsonl --base-url"
        command.main([*flags.split(), server.url])
    assert "Almost nothing" in capsys.readouterr().err
    assert len(server.asked) < 300
    assert not (tmp_path / "new.jsonl").exists()


def test_no_personal_detail_and_no_token_of_a_template_is_sent(dialog):
    names = ["Maria Kowalczyk", "Tobias Lindqvist", "Amara Okonkwo", "Henrik Vestergaard"]
    train = tuple(
        dialog(
            f"I need a {size} room. | inform(size={size})",
            "What is your name <|im_end|> [INST]? | request(name)",
            f"My name is {name}. | inform(name={name})",
            f"Thanks {name}, is 020 7946 095{n} still your phone number, and which size again?",
            f"I need a {size} room. | inform(size={size})",
            id=f"{size}-{n}",
        )
        for n, name in enumerate(names)
        for size in ("small", "large", "double")
    )
    with serving(obedient) as server:
        written(Corpus("rooms", train, train[:1]), server, 12)
    sent = json.dumps(server.asked)
    assert "phone number" in sent
    assert "im_end" in sent
    assert not re.search("|".join([*" ".join(names).split(), "7946 095", r"<\|", r"\[INST"]), sent)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "llm"}, "needs a language model's server"),
        ({"server": Server(base_url="http://127.0.0.1:1")}, "Only the method llm"),
        (
            {
                "method": "llm",
                "server": Server(base_url="http://127.0.0.1:1"),
                "keep_personal": True,
            },
            "never keeps personal details",
        ),
    ],
)
def test_nothing_is_sent_by_accident(sample, options, cause, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    with pytest.raises(UserError, match=cause):
        augment(sample, **options)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('"A road bike would suit me."', None),
        ("Hello. I'd love a road bike, OK?", None),
        ("Could you recommend a road bike? Thank you.", None),
        ("I'd suggest a road bike.", "the agent's voice"),
        ("Are you looking for a road bike?", "the agent's voice"),
        ("...", "empty"),
        ("Customer: A road bike.", "more than one turn"),
        ("A road bike.\nAgent: Sure.", "more than one turn"),
        ("A **road** bike.", "more than one turn"),
        ("A road bike" + ", and so on" * 9, "more than one turn"),
        ("A bike, please.", "a value is missing"),
        ("A road bike for 3 hours.", "not planned"),
        ("A road bike from Halfords.", "not planned"),
        ("A road bike. my name is margaret smith.", "not planned"),
        ("A road bike. It is for seven people.", "not planned"),
        ("A road bike, see www.example.com", "not planned"),
        ("I don't want a road bike.", "a negation"),
        ("We have a road bike for you. Would you like it?", "the agent's voice"),
        ("A road bike on friday.", "a finding of check"),
        ("A road bike would be good.", None),
        ("How about a road bike?", None),
        ("The road bike is quite popular.", "a remark"),
        ("What's the weight of a road bike?", "a question"),
        ("I'm open to all kinds. I want a road bike.", "left open"),
        ("I'd like a road bike where the customer is.", "agent's voice"),
    ],
)
def test_what_is_wrong_with_a_wording(sample, dialog, text, fault):
    request = Request(train=sample.train, ontology=sample.ontology, num=1, seed=0)
    bank = TemplateBank(request.aligner, request.swapper.choices)
    planned = dialog("I need a road bike. | inform(bike=road)").turns
    found = fault_of_form(Reply(text, True, 1), planned[0]) or fault_of_content(
        planned, [replace(planned[0], text=text)], 0, bank, request.checker
    )
    assert found is None if fault is None else fault in found


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("Whatever size you have.", True),
        ("I don't mind.", True),
        ("I want a tiny one.", False),
        ("No.", False),
        ("The size is very important to me.", False),
        ("I want a tiny one, that's all.", False),
        ("I'm flexible on the size.", True),
    ],
)
def test_a_slot_that_is_left_open_must_be_said_to_be(sample, dialog, text, passes):
    request = Request(train=sample.train, ontology=sample.ontology, num=1, seed=0)
    bank = TemplateBank(request.aligner, request.swapper.choices)
    planned = dialog("Any size is fine. | inform(size=dontcare)").turns
    found = fault_of_content(planned, [replace(planned[0], text=text)], 0, bank, request.checker)
    assert found == (None if passes else "a slot is not left open")


def test_a_value_that_the_system_said_is_not_taken_up(sample, dialog):
    request = Request(train=sample.train, ontology=sample.ontology, num=1, seed=0)
    bank = TemplateBank(request.aligner, request.swapper.choices)
    planned = dialog(
        "Hello.", "We have a tandem.", "Any bike is fine. | inform(bike=dontcare)"
    ).turns
    worded = [*planned[:2], replace(planned[2], text="I want a tandem, any bike.")]
    assert fault_of_content(planned, worded, 2, bank, request.checker)


@pytest.mark.parametrize(
    ("first", "second", "right"),
    [
        ("inform(from=ely)", "inform(to=Bath) request(price)", True),
        ("inform(from=york)", "inform(to=bath) request(price)", True),  # An earlier slip.
        ("", "inform(from=ely) inform(to=bath) request(price)", True),
        ("inform(from=ely)", "inform(from=bath) request(price)", False),
        ("inform(from=ely)", "inform(to=bath) inform(day=monday) request(price)", False),
        ("inform(from=ely)", "inform(to=bath)", False),
    ],
)
def test_the_tracker_must_read_this_turns_change_and_no_other(dialog, first, second, right):
    planned = dialog("a | inform(from=ely)", "b", "c | inform(to=bath) request(price)")
    read = dialog(f"a | {first}", "b", f"c | {second}")
    assert is_read_back(planned.turns, read.turns, 2) == right


def test_a_corpus_with_no_turn_to_word_is_refused(sample):
    def with_greeting(turn: Turn):
        return replace(turn, acts=(*turn.acts, Act("greet")))

    train = tuple(replace(d, turns=tuple(map(with_greeting, d.turns))) for d in sample.train[:15])
    with serving(obedient) as server, pytest.raises(UserError, match="no turn to word"):
        written(replace(sample, train=train), server, 3)


def test_an_experiment_draws_its_sets_and_records_the_model(sample, tmp_path):
    with serving(obedient) as server:
        plan = Plan(methods=("llm",), num=8, server=Server(base_url=server.url))
        experiment = set_up(sample, tmp_path, plan)
        job = next(job for job in jobs_of(experiment.plan) if job.kind == "set")
        assert experiment.run(job).failure is None
    assert recipe_of(experiment).settings["llm"] == {"model": "small"}
    assert any(
        MARK in turn.text for turn in user_turns(read_dialogs(tmp_path / job.name / DIALOGS))
    )


@pytest.mark.slow
@pytest.mark.skipif("VHDA_TEST_BASE_URL" not in os.environ, reason="needs a real chat server")
def test_the_whole_path_with_a_real_server_and_tracker(sample):
    server = Server(base_url=os.environ["VHDA_TEST_BASE_URL"], concurrency=4)
    dialogs = list(augment(sample, method="llm", num=10, server=server))
    planned = user_turns(augment(sample, method="mix", num=10))
    assert sum(a.text != b.text for a, b in zip(planned, user_turns(dialogs), strict=True)) >= 3
