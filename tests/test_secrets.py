"""Masking secrets. Every key here is made up."""

import json

import pytest

from ctxvet.secrets import MASK, find_secrets, mask_secrets
from ctxvet.text import one_line

RANDOM = "q7Lm2Xc9Vb4Nz8Kd3Hs6Wp1Ry5Tf0Gj7Ua2Ei"
KEYS = [
    "sk-ant-api03-" + RANDOM,
    "ghp_" + RANDOM[:36],
    "AKIA" + "Q7LM2XC9VB4NZ8KD",
    "xoxb-" + "1234-5678-" + RANDOM.lower(),
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0." + RANDOM,
]
SETTINGS = [
    "DATABASE_URL=postgres://app:{}@db/shop",
    'password = "{}"',
    "Use this API key: {}",
    "The password for staging is `{}`, I think",
    "deploy --token {}",
    "secret_key    = {}",
    "GEMINI_KEY={}",
    "SECRET_KEY_BASE={}",
    "\x1b[01;31m\x1b[KTOKEN\x1b[m\x1b[K={}",
    "\x1b[32msk-ant-api03-{}\x1b[0m",
    "<password>{}</password>",
    "machine db login app password {}",
    "curl -s -u app:{} localhost",
    '{{"api_key": "{}"}}',
    "export AWS_SECRET_ACCESS_KEY={}",
    "curl -H 'Authorization: Bearer {}' localhost",
    "-----BEGIN RSA " + "PRIVATE KEY-----\n{0}\n{0}\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("key", KEYS)
def test_a_key_is_masked_whole_wherever_it_stands(key):
    masked = mask_secrets(f"use {key}, please")
    assert (masked.text, masked.count) == (f"use {MASK}, please", 1)
    assert json.loads(mask_secrets(json.dumps(f"one\n{key}\ntwo")).text) == f"one\n{MASK}\ntwo"
    assert find_secrets(f"{key} {key}") == [key]


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_value_is_known_by_what_stands_around_it(setting):
    masked = mask_secrets(setting.format(RANDOM))
    assert (RANDOM in masked.text, masked.count) == (False, 1)


@pytest.mark.parametrize("password", ["swordfish", "correct-horse-battery", "Tr0ub4dor!3"])
@pytest.mark.parametrize(
    "setting",
    [
        "redis://:{}@host:6379",
        "amqp://guest:{}@host",
        "SMTP_PASS={}",
        "export MYSQL_PWD='{}'",
        "DB_PW={}\r\nPORT=1",
        "mysql -u root -p{} shop",
        "mysqldump -p'{}' shop",
        "sshpass -p {} ssh host",
        "redis-cli -h db -a {} ping",
        "docker login -u me -p {}",
        "login --password={}",
        "  password: {}\n  user: app",
        '{{"clientSecret": "{}"}}',
        "Server=db;Password={};Encrypt=true",
        "My password is {}.",
    ],
)
def test_a_password_need_not_look_random(setting, password):
    assert mask_secrets(setting.format(password)).text == setting.format(MASK)


@pytest.mark.parametrize(
    ("setting", "secret"),
    [
        ('password = "{}"', "correct horse battery staple"),
        ("The password is {}.", "correct horse battery staple"),
        ("Authorization: Token {}", "abcdefabcdefabcdef"),
        ("Authorization: SSWS {}", RANDOM),
        ("Cookie: {}", f"sid={RANDOM}; theme=dark"),
        ("arn:aws:bedrock:us-east-1:{}:inference-profile/x", "123456789012"),
        ("İİ X-Api-Key: {}", RANDOM),
    ],
)
def test_only_the_secret_is_masked(setting, secret):
    assert mask_secrets(setting.format(secret)).text == setting.format(MASK)


def test_lines_keep_their_numbers():
    text = SETTINGS[-1].format(RANDOM) + "\nafter"
    assert mask_secrets(text).text.split("\n").index("after") == text.split("\n").index("after")


def test_a_password_that_is_an_ordinary_word_is_not_hunted_elsewhere():
    assert find_secrets("POSTGRES_PASSWORD=postgres SMTP_PASS=hunter2hunter") == ["hunter2hunter"]


@pytest.mark.parametrize(
    "text",
    [
        "password = new_password",
        "token = settings.oauth2.token",
        "max_tokens: 100000000",
        "secret = sha256_of(value)",
        "postgres://app:${DB_PASSWORD}@db/shop",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "PWD=/home/dev/app2",
        "def log_in(user: str, password: str) -> None:",
        "connect(password=password, host=host)",
        "The password is required, and the token is missing.",
        "--- PASS: TestRounding2 (0.00s)",
        "mkdir -p build && mysql -p shop",
        "http://localhost:3000?mail=a@example.com",
        "bypass=sometimes",
    ],
)
def test_code_and_hashes_are_left_alone(text):
    assert mask_secrets(text).text == text


@pytest.mark.parametrize(
    "unit", ["a", "sk-", "eyJ", "://a:", "password=", "mysql ", "curl ", "token=", "M", "-----BEGIN PRIVATE KEY-----"]
)
def test_a_huge_repetitive_text_ends(unit):
    assert KEYS[0] not in mask_secrets(unit * (200_000 // len(unit)) + f" {KEYS[0]}").text


@pytest.mark.parametrize("limit", range(11, 52, 5))
def test_no_cut_leaves_half_a_key(limit):
    assert one_line(f"use {KEYS[0]} now", limit) == "use …"
    assert one_line(f"see src/{'cart_v2/' * 20}", limit) == f"see src/{'cart_v2/' * 20}"[: limit - 1] + "…"
