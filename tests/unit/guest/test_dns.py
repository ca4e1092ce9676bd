"""The guest's DNS messages."""

import random

import pytest

from sandlot_guest.network.dns import Code, Query

HEADER = b"id\x01\x00\x00\x01" + bytes(6)
A, AAAA = b"\x00\x01\x00\x01", b"\x00\x1c\x00\x01"
NAME = b"\x02Db\x04TEST\x00"
EDNS = b"\x00\x00\x29\x10\x00" + bytes(6)


def test_a_reply_repeats_the_question_as_it_was_written_and_may_not_be_cached():
    query = Query.parse(HEADER[:-1] + b"\x01" + NAME + A + EDNS)
    assert (query.host, query.wants_address) == ("db.test", True)
    answer = b"\xc0\x0c" + A + bytes(4) + b"\x00\x04\x7f\x80\x00\x09"
    assert query.reply(Code.OK, "127.128.0.9") == b"id\x85\x80\x00\x01\x00\x01" + bytes(4) + NAME + A + answer


def test_a_failure_has_its_code_and_no_answer():
    query = Query.parse(HEADER + NAME + AAAA)
    assert not query.wants_address
    assert query.reply(Code.NO_SUCH_NAME) == b"id\x85\x83\x00\x01" + bytes(6) + NAME + AAAA


@pytest.mark.parametrize("name", [b"", b"\x03a.b", b"\x03a\r\n", b"\x02a\n", b"\x01*", b"\x02\xc3\xa9", b"\x03a:1"])
def test_a_name_that_no_host_can_have_is_not_passed_on(name):
    query = Query.parse(HEADER + name + b"\x00" + A)
    assert query.question
    assert query.host is None


@pytest.mark.parametrize(
    "packet",
    [
        HEADER,
        HEADER + NAME + A[:-1],
        HEADER + b"\xc0\x0c" + A,
        HEADER + b"\x01a" * 128 + b"\x00" + A,
        b"id\x01\x00\x00\x02" + bytes(6) + (NAME + A) * 2,
        b"id\x28\x00\x00\x01" + bytes(6) + NAME + A,
    ],
    ids=["no question", "cut short", "a pointer", "too long", "two questions", "an update"],
)
def test_a_malformed_query_has_no_question(packet):
    assert Query.parse(packet).reply(Code.MALFORMED)[3:] == b"\x81" + bytes(8)


@pytest.mark.parametrize("packet", [b"", HEADER[:-1], b"id\x81\x00\x00\x01" + bytes(6) + NAME + A])
def test_a_fragment_or_a_reply_is_ignored(packet):
    assert Query.parse(packet) is None


def test_any_question_gets_a_reply_with_its_id():
    generator = random.Random(1)
    for _ in range(5000):
        body = bytes(generator.choices(b"\x00\x01\x02\x3f\x40\xc0a", k=generator.randrange(12)))
        assert Query.parse(HEADER + body).reply(Code.OK).startswith(b"id\x85\x80")
