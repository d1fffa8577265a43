"""Keys and passwords in result files stay out of the store."""

import pytest

from ..support.more_result_files import ASV, VLLM
from ..support.result_files import add_file, hyperfine

KEY = "hush1234hush"


def holds(store, text):
    files = (path for path in store.path.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    "extra",
    [
        *({name: KEY} for name in ("GITHUB_TOKEN", "hf-token", "aws_secret_access_key")),
        *({name: KEY} for name in ("passwd", "private_key", "credentials", "WANDB_KEY")),
        {"api_keys": [KEY]},
        {"argv": ["serve", "--admin-api-key", KEY]},
        *(
            {"command": text.format(KEY)}
            for text in (
                *("HF_TOKEN={} serve", "--token {}", "--password={}", "-Ddb.password={}"),
                *("x-api-key: {}", "Authorization: Basic {}", "http://127.0.0.1/?key={}"),
                "redis://:{}@127.0.0.1",
            )
        ),
    ],
    ids=str,
)
def test_a_file_with_a_key_under_any_usual_name_is_not_kept(store, extra):
    assert "not kept" in str(add_file(store, VLLM | extra).notices)
    assert not holds(store, KEY)


@pytest.mark.parametrize(
    "command",
    [
        "serve --api-key $KEY --password-file secrets.txt",
        "lex token=ident --token 5 --max-token=100000000",
        "sort --key=12345678 --secret --fast",
        """chat '{"eos_token": "<|endoftext|>", "api_key": null}'""",
    ],
)
def test_what_only_looks_like_a_key_is_kept(store, command):
    result = add_file(store, hyperfine(command, {}).decode())
    assert ([row.implementation for row in store.runs()], result.artifacts) == ([command], 1)


@pytest.mark.parametrize(
    "content",
    [
        hyperfine(f"curl -H 'Authorization: Bearer {KEY}' 127.0.0.1", {}).decode(),
        hyperfine(f"psql postgres://ada:{KEY}@127.0.0.1", {}).decode(),
        ASV | {"env_vars": {"OPENAI_API_KEY": KEY, "THREADS": "2"}},
        VLLM | dict.fromkeys(("model_id", "tokenizer_id"), f"s3://ada:{KEY}@models/tiny"),
        {
            "version": "1.0",
            "metadata": {"name": "command", "command": f"ask --api-key {KEY}"},
            "benchmarks": [{"runs": [{"values": [1]}]}],
        },
    ],
    ids=["header", "address", "asv", "model", "pyperf"],
)
def test_a_key_in_a_name_is_hidden(store, content):
    notices = str(add_file(store, content).notices)
    assert ("stored as ***" in notices, "revoke" in notices) == (True, False)
    assert not holds(store, KEY)


def test_a_key_that_is_stored_gets_a_note(store):
    row = {"name": "a", "error_occurred": True, "error_message": f"refused api_key={KEY}"}
    assert "revoke it" in str(add_file(store, {"context": {}, "benchmarks": [row]}).notices)
