import pytest

from tellapart.errors import OutputError
from tellapart.outputs import Output


def test_a_replaced_file_is_kept(tmp_path):
    current, previous = (Output(tmp_path / name, b"ours") for name in ("a", "a.previous"))
    assert [current.write_keeping(b"ours %d" % run, previous) for run in range(3)] == [False, True, True]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "a": b"ours 2",
        "a.previous": b"ours 1",
    }


def test_a_private_file_stays_private(tmp_path):
    current, previous = (Output(tmp_path / name, b"ours") for name in ("a", "a.previous"))
    current.write([b"ours"])
    current.path.chmod(0o600)
    private = current.path.stat().st_mode
    current.write_keeping(b"ours, new", previous)
    assert current.path.stat().st_mode == previous.path.stat().st_mode == private


def test_a_failure_midway_leaves_the_old_file_and_no_other(tmp_path):
    def pieces():
        yield b"ours, new"
        raise OSError(28, "No space left on device")

    output = Output(tmp_path / "a", b"ours")
    output.write([b"ours, old"])
    with pytest.raises(OutputError, match="No space left"):
        output.write(pieces())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"ours, old"]


def test_a_stranger_that_appears_after_the_check_is_spared(tmp_path):
    output = Output.checked(tmp_path / "a", b"ours")
    output.path.write_bytes(b"theirs")
    with pytest.raises(OutputError, match="not written by tellapart"):
        output.write([b"ours"])
    assert output.path.read_bytes() == b"theirs"
