"""A key goes only where it was meant to, and a model is scored only on replies that it finished."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from agents.llm import MarketTools, order_schema, read_orders
from scenarios import InputError

CUT_SEATS = '{"orders": [{"type": "change_seats", "tool": "crm", "seats": -10}]}'
ITS_SCORE = pytest.approx(0.177, abs=1e-3)
TASK = "task", "budget_easy", "llm"


@pytest.fixture
def model(stand_in, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agents.llm.chat.RETRY_PAUSES_S", (0.0,))
    monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hush")
    monkeypatch.setenv("GPU_MARKET_LLM_MODEL", "m")
    stand_in.answer = lambda _: CUT_SEATS
    return stand_in


@pytest.mark.parametrize("configured", ["none", "another path", "another server", "this"])
def test_credentials_go_only_to_the_endpoint_that_they_were_given_for(
    model, other_stand_in, cli, monkeypatch, configured
):
    urls = {"none": "", "another path": f"{model.url}2", "another server": other_stand_in.url, "this": f"{model.url}/"}
    monkeypatch.setenv("OPENAI_BASE_URL", urls[configured])
    monkeypatch.setenv("OPENAI_ORG_ID", "org-hush")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-hush")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: header-hush")
    monkeypatch.setenv("MY_KEY", "mine")
    measure = "serving", "measure", "--url", model.url, "--concurrency", 1, "--rounds", 1, "--output-tokens", 2
    cli(*measure)
    assert ("hush" in str(model.asked[-1]["headers"])) == (configured == "this")
    cli(*measure, "--key-variable", "MY_KEY")
    assert model.asked[-1]["key"] == "Bearer mine" and not other_stand_in.asked


def test_a_key_is_never_looked_for_in_a_reply(model, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "crm")
    assert cli.json(*TASK)["score"] == ITS_SCORE


def test_text_parts_are_joined_and_thinking_is_left_out(model, cli):
    parts = [{"type": "text", "text": CUT_SEATS[:9]}, {"type": "thinking"}, {"type": "text", "text": CUT_SEATS[9:]}]
    model.answer = lambda _: parts
    assert cli.json(*TASK)["score"] == ITS_SCORE


def test_a_reply_that_was_cut_off_has_no_score_and_a_bad_one_has(model, cli):
    model.answer, model.finish_reason = lambda _: f"<think>{CUT_SEATS}", "length"
    assert "max_tokens (512) ran out" in cli.error("task", "budget_easy", "llm", "--json")
    model.finish_reason = "stop"
    assert cli.json(*TASK)["score"] == 0
    assert read_orders(f"<think>no</think>{CUT_SEATS}")[0]


@pytest.mark.parametrize("rejected", ["temperature", "seed", "response_format", "max_completion_tokens"])
def test_it_goes_on_without_a_parameter_that_the_server_rejects(model, cli, rejected):
    model.rejects = rejected
    assert cli.json(*TASK)["score"] == ITS_SCORE
    assert len(model.asked) == 9 and {"max_tokens", "max_completion_tokens"} & set(model.asked[-1])


@pytest.mark.parametrize(
    ("mood", "strategy", "cause"),
    [
        ("unauthorised", "llm", "HTTP 401"),
        ("limited", "llm", "HTTP 429"),
        ("nonsense", "llm", "not a chat completion"),
        ("slow", "llm:timeout_s=0.3", "no reply within 0.3 s"),
        ("fine", "llm:episode_tokens=50", "episode_tokens (50) ran out"),
    ],
)
def test_a_server_that_does_not_answer_gives_no_score(model, cli, mood, strategy, cause):
    model.mood = mood
    for command in (("task", "budget_easy", strategy, "--json"), ("run", "tiny", "--seat", f"tenant_0={strategy}")):
        error = cli.error(*command)
        assert cause in error and "hush" not in error


def test_saved_replies_belong_to_one_endpoint(model, other_stand_in, cli, monkeypatch):
    other_stand_in.answer = lambda _: '{"orders": []}'
    assert cli.json(*TASK)["score"] == ITS_SCORE
    assert (cli.json(*TASK)["score"], len(model.asked)) == (ITS_SCORE, 8)
    monkeypatch.setenv("OPENAI_BASE_URL", other_stand_in.url)
    assert (cli.json(*TASK)["score"], len(other_stand_in.asked)) == (0, 8)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "2 endpoints" in cli.error(*TASK, "--json")


def test_replies_saved_in_format_1_replay_but_stand_for_no_server(model, cli, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "released/0.2.0/transcripts", "transcripts")
    with monkeypatch.context() as patch:
        patch.delenv("OPENAI_BASE_URL")
        assert cli.json(*TASK)["score"] == ITS_SCORE
    cli(*TASK)
    assert len(model.asked) == 8


def test_a_tournament_counts_a_refusal_as_a_fault_and_tries_again_on_a_resume(model, cli, write):
    entry = write("entry.py", "import agents.llm\nclass Entry(agents.llm.Llm):\n    pass")
    command = (
        "tournament",
        entry,
        "--scenario",
        "tiny",
        "--seeds",
        2,
        "--workers",
        1,
        "--time-limit",
        60,
        "--endpoint",
        model.url,
        "--out",
        "cup",
    )
    model.mood = "unauthorised"
    (row,) = cli.json(*command)["leaderboard"]
    assert row["faults"] == 2 and "HTTP 401" in row["cause"]
    model.mood = "fine"
    assert cli.json(*command)["leaderboard"][0]["faults"] == 0


def test_the_schema_that_is_sent_is_strict(model, cli):
    cli(*TASK)
    form = model.asked[0]["response_format"]["json_schema"]
    kinds = form["schema"]["properties"]["orders"]["items"]["anyOf"]
    assert form["strict"] and all(kind["required"] == list(kind["properties"]) for kind in kinds)
    with_nulls = {"orders": [{"type": "set_cooling", "level": 2, "node": None}]}
    jsonschema.validate(with_nulls, order_schema(strict=True))
    assert read_orders(json.dumps(with_nulls))[1] == []


def test_trl_is_told_to_call_the_tool_and_never_plays_another_task():
    tools = MarketTools()
    said = tools.reset(task_id="budget_easy") + tools.give_orders(7)
    assert "Call the tool give_orders" in said and "Reply with" not in said
    with pytest.raises(InputError, match="task_id"):
        tools.reset(task="service_hard")
