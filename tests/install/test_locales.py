import os

import pytest

ASCII = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
EXPERIMENT = """title = "90°"
stop_time = 1
sample_time = 1
signals.one = 1
metrics.top = { kind = "max", signal = "one" }
"""


@pytest.mark.parametrize("command", ["list", "info pmsm", "run plain.toml"])
def test_a_terminal_that_lacks_a_character_gets_its_number(cli, tmp_path, command):
    (tmp_path / "plain.toml").write_text(EXPERIMENT, encoding="utf-8")
    run = cli(*command.split(), env=ASCII)
    assert run.returncode == 0, run.stderr
    assert "\\" in run.stdout


def test_a_folder_named_in_another_encoding_is_refused_with_the_cause(cli, tmp_path):
    (folder := tmp_path / os.fsdecode("项目".encode("gbk"))).mkdir()
    (folder / "plain.toml").write_text(EXPERIMENT, encoding="utf-8")
    (tmp_path / "link").symlink_to(folder)
    for arguments in (["link/plain.toml"], ["pmsm_foc", "--out", folder]):
        run = cli("run", *arguments)
        assert (run.returncode, run.stderr.count("\n")) == (2, 1)
        assert "not in the locale's encoding. Rename it" in run.stderr
