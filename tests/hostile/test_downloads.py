"""A folder's download, by the SDK and by `sandlot cp`, from a guest that makes up the archive."""

import tarfile
from tarfile import DIRTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest
from click.testing import CliRunner

from sandlot import FileError, GatewayError, Sandbox, TooLargeError
from sandlot_cli.main import main
from sandlot_protocol.framing import Frame
from support.mocks.fleet import API_KEY
from support.mocks.guest import Flood, body, frame, message, saying
from support.mocks.odd_json import FORGERY

END = bytes(1024)


def member(name, kind=REGTYPE, link="", size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, link, size
    return info.tobuf(tarfile.PAX_FORMAT)


def packing(fleet, behaviour):
    is_a_folder = saying(message({"refusal": "wrong_file_kind", "message": "It is a folder."}))
    fleet.behave(lambda channel, request: (behaviour if request["op"] == "pack" else is_a_folder)(channel, request))


def download(fleet, target, **options):
    return Sandbox.connect("liar", url=fleet.url, api_key=API_KEY).files.download("folder", target, **options)


def cp(fleet, target):
    env = {"SANDLOT_URL": fleet.url, "SANDLOT_API_KEY": API_KEY}
    return CliRunner().invoke(main, ["cp", "liar:folder", str(target)], env=env, catch_exceptions=False, color=True)


@pytest.mark.parametrize(
    "rest",
    [
        lambda outside: member("../outside") + END,
        lambda outside: member(str(outside)) + END,
        lambda outside: member("here", SYMTYPE, ".") + member("here/up", SYMTYPE, "..") + END,
        lambda outside: member("hard", LNKTYPE, str(outside)) + END,
        lambda outside: member("new/" + "n" * 300) + END,
        lambda outside: member("big", size=2**60) + END,
    ],
    ids=["dots", "absolute", "link under a link", "hard link", "name too long", "huge size"],
)
def test_a_bad_archive_leaves_nothing_behind(fleet, target, rest):
    packing(fleet, saying(body(member("first") + rest(target.with_name("outside")))))
    with pytest.raises(FileError):
        download(fleet, target)
    assert cp(fleet, target).exit_code == 1
    assert not target.exists()


def test_a_link_that_was_left_out_is_not_written_through(fleet, target):
    packing(fleet, saying(body(member("up", SYMTYPE, "..") + member("up/outside") + END)))
    assert download(fleet, target) == ["up"]
    assert (target / "up/outside").read_bytes() == b""


def test_a_link_from_one_download_is_not_followed_by_the_next(fleet, target):
    packing(fleet, saying(body(member("a", DIRTYPE) + member("a/root", SYMTYPE, "..") + END)))
    assert download(fleet, target) == []
    packing(fleet, saying(body(member("a/root/up", SYMTYPE, "../..") + END)))
    with pytest.raises(NotADirectoryError):
        download(fleet, target)
    assert [path.name for path in target.iterdir()] == ["a"]


def test_a_stream_that_breaks_after_a_whole_archive_is_not_taken_for_whole(fleet, target):
    packing(fleet, saying(message({}) + frame(Frame.DATA, member("first") + END) + message({"refusal": "disk_full"})))
    with pytest.raises(GatewayError, match="folder broke off 3 times"):
        download(fleet, target)
    assert not target.exists()


@pytest.mark.parametrize("first", [member("big", size=2**60), END], ids=["in a file", "after its end"])
def test_an_endless_archive_stops_at_the_limit(fleet, target, first):
    packing(fleet, Flood(message({}) + frame(Frame.DATA, first), frame(Frame.DATA, bytes(65_536))))
    with pytest.raises(TooLargeError):
        download(fleet, target, limit=500_000)
    assert not target.exists()


def test_cp_names_what_it_left_out_in_plain_text(fleet, target):
    packing(fleet, saying(body(member(FORGERY.strip("\0"), SYMTYPE, "/") + END)))
    said = cp(fleet, target).stderr
    assert said.startswith("sandlot: Left out")
    assert said.removesuffix("\n").isprintable()
